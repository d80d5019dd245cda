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
/* Of all a chart's gauges. */
#define MAX_CHART_RESULTS (MAX_BINS + MAX_DIMENSIONS * SPARE_RESULTS)

/* Of one query of a match. */
#define MAX_ITEMS 65536U
#define MAX_WEIGHT 65536U
/* A match's keys are as wide as these, so it shares their kernels. */
#define MATCH_KEYS SCALAR_F32

/* A query on a tour has at most 2 to this power of teams, and at most one for each leaf. */
#define MAX_SPREAD 10

/* What all of a batch's queries want. */
enum errand {
    ERRAND_WALK,   /* the k nearest within the ask's reach, for k up to MAX_WALK_K */
    ERRAND_SELECT, /* the first k in each scope, for any larger k */
    ERRAND_COUNT,  /* how many points are in each scope */
    ERRAND_LIST,   /* all of those, in order; a scope has exactly enough results */
    ERRAND_PAIRS,  /* an ask's pairs, by its k edges: see kernels/range/pair_count.cl */
    ERRAND_CHART,  /* an ask's one query is a chart, with k results: see
                      kernels/histogram/histogram.cl */
    ERRAND_MATCH,  /* the first k in each scope, of a corpus: see kernels/match/match.cl */
};
/* One more than the last of those. */
#define ERRANDS (ERRAND_MATCH + 1)

/* What a batch holds for its errand. */
enum cargo {
    CARGO_POINTS = 1, /* as its queries */
    CARGO_SCOPES = 2,
    CARGO_EDGES = 4, /* its results are totals, each with an edge, of an ask and not of a query */
};

static inline unsigned errand_cargo(enum errand errand)
{
    switch (errand) {
    case ERRAND_WALK:
        return CARGO_POINTS;
    case ERRAND_SELECT:
    case ERRAND_COUNT:
    case ERRAND_LIST:
        return CARGO_POINTS | CARGO_SCOPES;
    case ERRAND_PAIRS:
        return CARGO_POINTS | CARGO_SCOPES | CARGO_EDGES;
    case ERRAND_CHART:
        return CARGO_EDGES;
    case ERRAND_MATCH:
        return CARGO_SCOPES;
    }
    return 0;
}

static inline bool errand_has(enum errand errand, enum cargo cargo)
{
    return (errand_cargo(errand) & cargo) != 0;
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
    void *queries;        /* [query][dimension], in the index's type; or charts, or items */
    struct scope *scopes; /* [query], for a tour or a match */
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

/* The scope of the rows that score at all, if none can score more than `highest`. */
static inline struct scope scope_of_match(uint32_t highest, uint32_t end_item,
                                          uint32_t first_result, uint32_t results)
{
    struct scope scope = scope_within(SCORE_OF(UINT32_C(1)), NO_ID, first_result, results);
    scope.first_key = SCORE_OF(highest);
    scope.end_item = end_item;
    return scope;
}

/* How many it takes to find a match's threshold. */
static inline unsigned match_censuses(uint32_t highest)
{
    return highest < 2 ? 0 : howmany(32 - (unsigned)__builtin_clz(highest - 1), CENSUS_BITS);
}

/* A selection has more than MAX_WALK_K results for each query. */
static inline uint32_t most_sieves(const struct batch_size *capacity)
{
    return MIN(capacity->queries, capacity->results / MAX_WALK_K);
}

/* Each query of a match has a sieve too, and then two shares for each segment in the room of the
 * sieves' censuses. */
static inline uint32_t most_matches(const struct batch_size *capacity, uint32_t segments)
{
    uint32_t sieves = most_sieves(capacity);
    return MIN(sieves, (sieves * CENSUS_BINS - 1) / (2 * segments));
}

static inline uint32_t most_results(const struct batch_size *capacity, enum errand errand)
{
    return errand == ERRAND_PAIRS   ? MAX_EDGES
           : errand == ERRAND_CHART ? MIN(capacity->results, MAX_CHART_RESULTS)
                                    : capacity->results;
}

static inline size_t batch_byte_room(const struct batch *batch)
{
    return batch->capacity.query_bytes - batch->used.query_bytes;
}

static inline uint32_t batch_result_room(const struct batch *batch)
{
    return most_results(&batch->capacity, batch->errand) - batch->used.results;
}

/* How many more queries fit, as one more ask, whatever their bytes and results. */
static inline uint32_t batch_query_room(const struct batch *batch)
{
    return batch->used.asks < batch->capacity.asks ? batch->capacity.queries - batch->used.queries
                                                   : 0;
}

/* Adds an ask for that many bytes, queries and results, which must fit, and fills in its
 * `first_query` and `first_result`. Returns where the bytes go. */
static inline void *batch_add(struct batch *batch, size_t bytes, uint32_t queries, uint32_t results,
                              struct ask ask)
{
    void *coordinates = (char *)batch->queries + batch->used.query_bytes;
    ask.first_query = batch->used.queries;
    ask.first_result = batch->used.results;
    batch->asks[batch->used.asks++] = ask;
    batch->used.queries += queries;
    batch->used.results += results;
    batch->used.query_bytes += bytes;
    return coordinates;
}

static inline void batch_clear(struct batch *batch, enum errand errand)
{
    batch->errand = errand;
    batch->used = (struct batch_size){0};
}

#endif
