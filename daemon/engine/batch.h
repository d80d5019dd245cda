/* One trip to a device: queries against one index, and room for their results. Plain memory. */
#ifndef DAEMON_ENGINE_BATCH_H
#define DAEMON_ENGINE_BATCH_H

#include <stddef.h>
#include <sys/param.h>

#include "daemon/index/space.h"

#define MAX_K 65536
#define MAX_WALK_K 1024
/* Of all a batch's asks, because each work-group holds them in local memory. */
#define MAX_EDGES 2049
/* Of all a chart's gauges, and the results that those may come to. */
#define MAX_BINS (1 << 18)
#define MAX_CHART_RESULTS (MAX_BINS + MAX_DIMENSIONS * SPARE_RESULTS)

/* A query on a tour has at most 2 to this power of teams, and at most one for each leaf. */
#define MAX_SPREAD 10

/* What all of a batch's queries want. */
enum errand {
    ERRAND_WALK,   /* the k nearest within the ask's reach, for k up to MAX_WALK_K */
    ERRAND_SELECT, /* the first k in each scope, for any larger k */
    ERRAND_COUNT,  /* how many points are in each scope */
    ERRAND_LIST,   /* all of those, in order; a scope has exactly enough results */
    ERRAND_PAIRS,  /* an ask's pairs, by its k edges: see kernels/pairs.cl */
    ERRAND_CHART,  /* an ask's one query is a chart, with k results: see kernels/chart.cl */
    ERRANDS,
};

static inline bool errand_is_tour(enum errand errand)
{
    return errand != ERRAND_WALK && errand != ERRAND_CHART;
}

/* Whether its results are totals, each with an edge, and belong to an ask and not to a query. */
static inline bool errand_has_edges(enum errand errand)
{
    return errand == ERRAND_PAIRS || errand == ERRAND_CHART;
}

struct batch_size {
    uint32_t asks;
    uint32_t queries;
    uint32_t results;
    size_t query_bytes;
};

struct batch {
    enum errand errand;
    struct batch_size capacity, used;
    struct ask *asks;
    void *queries;        /* [query][dimension], in the index's type */
    struct scope *scopes; /* [query], for a tour */
    uint64_t *edges;      /* [result]: the bits of keys for pairs, and ordinals for charts */

    /* Each is [result]. */
    union {
        void *keys; /* in the index's type */
        uint32_t *counts;
        uint64_t *totals;
    };
    uint32_t *ids; /* beside the keys; a short row ends with NO_ID. Each search moves it. */
};

/* The scope of the points with keys up to `reach`, but for `own`. */
static inline struct scope scope_within(uint64_t reach, uint32_t own, uint32_t first_result,
                                        uint32_t results)
{
    return (struct scope){.last_key = reach,
                          .last_id = NO_ID,
                          .own = own,
                          .first_result = first_result,
                          .results = results};
}

static inline void scope_make_empty(struct scope *scope)
{
    *scope = scope_within(0, NO_ID, scope->first_result, scope->results);
    scope->first_key = 1;
}

static inline uint32_t most_results(const struct batch_size *capacity, enum errand errand)
{
    return errand == ERRAND_PAIRS   ? MAX_EDGES
           : errand == ERRAND_CHART ? MIN(capacity->results, MAX_CHART_RESULTS)
                                    : capacity->results;
}

static inline uint32_t batch_result_room(const struct batch *batch)
{
    return most_results(&batch->capacity, batch->errand) - batch->used.results;
}

/* How many more queries fit, as one more ask, whatever their results. */
static inline uint32_t batch_query_room(const struct batch *batch, size_t row_size)
{
    size_t room = batch->capacity.queries - batch->used.queries;
    size_t by_bytes = (batch->capacity.query_bytes - batch->used.query_bytes) / row_size;
    room = by_bytes < room ? by_bytes : room;
    return batch->used.asks < batch->capacity.asks ? (uint32_t)room : 0;
}

/* Adds an ask for that many queries and results, which must fit, and fills in its `first_query`
 * and `first_result`. Returns where the coordinates go. */
static inline void *batch_add(struct batch *batch, size_t row_size, uint32_t queries,
                              uint32_t results, struct ask ask)
{
    void *coordinates = (char *)batch->queries + batch->used.query_bytes;
    ask.first_query = batch->used.queries;
    ask.first_result = batch->used.results;
    batch->asks[batch->used.asks++] = ask;
    batch->used.queries += queries;
    batch->used.results += results;
    batch->used.query_bytes += queries * row_size;
    return coordinates;
}

static inline void batch_clear(struct batch *batch, enum errand errand)
{
    batch->errand = errand;
    batch->used = (struct batch_size){0};
}

#endif
