/* A batch: queries of one op against one index, and room for their results. It is plain memory. */
#ifndef DAEMON_ENGINE_BATCH_H
#define DAEMON_ENGINE_BATCH_H

#include <pthread.h>
#include <stddef.h>
#include <sys/param.h>

#include "daemon/engine/op.h"
#include "daemon/engine/placement.h"

#define MAX_K 65536
#define MAX_KNN_K 1024
/* The most edges of a batch of pair counts, because each work-group holds them in local memory. */
#define MAX_EDGES 2049
/* The most results of all the columns of one histogram query. */
#define MAX_HISTOGRAM_RESULTS (MAX_BINS + MAX_DIMENSIONS * SPARE_RESULTS)

/* The limits of one query of a match. */
#define MAX_ITEMS 65536U
#define MAX_WEIGHT 65536U
/* A match's keys are as wide as this type's, so it shares the kernels that select and sort. */
#define MATCH_KEYS SCALAR_F32

/* A range query is split into at most 2 to this power of work items, and at most one for each
 * leaf. */
#define MAX_SPLIT_BITS 10

/* ---- Conversions ---- */

/* Host memory that many batches copy to and from. A device pins it when it first does. */
struct shared_memory {
    char *bytes;
    size_t size;
    pthread_mutex_t lock;
    struct pin {
        void (*release)(struct pin *pin); /* blocks; the memory's owner calls it in the end */
    } * pins[MAX_DEVICES];
};

enum row_source {
    ROWS_STORED, /* the host has written the queries */
    ROWS_GIVEN,  /* `rows` has them as the client gave them, unchecked */
    ROWS_OWN,    /* they are the index's own, from `first_row` */
};

/* The most bytes of a reply that a device writes. */
#define MAX_REPLY_SIZE ((size_t)16 << 20)
#define REPLY_ALIGNMENT 64

/* The work on each point and neighbour of one group, which a device does in place of the host. It
 * needs a whole tree that has points, on a device that converts. */
struct conversion {
    struct conversion *next;
    uint32_t first_query, queries, first_result, k;
    struct shared_memory *memory; /* that `rows` or `reply` may lie in; or NULL */

    enum row_source source;
    const void *rows;
    size_t rows_size;
    struct row_format row_format;
    uint32_t first_row;

    void *reply; /* for the k nearest, without padding; or NULL to leave them in the batch */
    size_t reply_size;
    struct reply_format reply_format;

    struct conversion_outcome outcome; /* set by the batch's run */
};

/* Sets the format and size of a reply that has arrays of those sizes. */
static inline void conversion_place_reply(struct conversion *conversion,
                                          const struct key_converter *converter,
                                          const size_t sizes[REPLY_ARRAYS])
{
    struct reply_format *format = &conversion->reply_format;
    format->metric = converter->metric;
    format->half_turn = scalar_bits(SCALAR_F64, converter->half_turn);
    conversion->reply_size = 0;
    for (enum reply_array array = 0; array < REPLY_ARRAYS; array++) {
        format->starts[array] = sizes[array] > 0 ? (uint32_t)conversion->reply_size : NO_ARRAY;
        conversion->reply_size += roundup(sizes[array], REPLY_ALIGNMENT);
    }
}

/* ---- Batches ---- */

struct batch_size {
    uint32_t groups;
    uint32_t queries;
    uint32_t results;
    size_t query_bytes;
};

struct batch {
    const struct op *op;
    struct batch_size capacity, used;
    struct query_group *groups;
    void *queries;                /* points in the index's type, histogram queries or match items */
    struct key_range *key_ranges; /* [query] */
    bool has_self_join;           /* if not, no key range has an `excluded_id` */
    uint64_t *edges; /* [result]: the bits of keys for pairs, and ordinals for histograms */

    struct conversion *conversions;            /* borrowed; at most one for each group */
    uint32_t converted_groups, replied_groups; /* those without ROWS_STORED, and with a `reply` */

    /* Each is [result]. */
    union {
        void *keys; /* in the index's type */
        uint32_t *counts;
        uint64_t *totals;
    };
    uint32_t *ids; /* beside the keys; a short row ends with NO_ID. Each search moves it. */
};

/* Sets a range to the points with keys up to `max_key`, but for one id. It writes in place: GCC 12
 * builds a returned struct on the stack, and copying that for each query halves the rate of counts.
 */
static inline void key_range_set(struct key_range *range, uint64_t max_key, uint32_t excluded_id,
                                 uint32_t first_result, uint32_t results)
{
    range->first_key = range->first_id = range->end_item = 0;
    range->last_key = max_key;
    range->last_id = NO_ID;
    range->excluded_id = excluded_id;
    range->first_result = first_result;
    range->results = results;
}

static inline void key_range_make_empty(struct key_range *range)
{
    key_range_set(range, 0, NO_ID, range->first_result, range->results);
    range->first_key = 1;
}

static inline bool key_range_is_empty(const struct key_range *range)
{
    return range->last_key < range->first_key ||
           (range->last_key == range->first_key && range->last_id < range->first_id);
}

/* Sets a range to the rows that score at all, if none can score more than `highest`. */
static inline void key_range_set_match(struct key_range *range, uint32_t highest, uint32_t end_item,
                                       uint32_t first_result, uint32_t results)
{
    key_range_set(range, SCORE_OF(UINT32_C(1)), NO_ID, first_result, results);
    range->first_key = SCORE_OF(highest);
    range->end_item = end_item;
}

/* A selection has more than MAX_KNN_K results for each query. */
static inline uint32_t most_selections(const struct batch_size *capacity)
{
    return MIN(capacity->queries, capacity->results / MAX_KNN_K);
}

static inline uint32_t most_results(const struct batch_size *capacity, const struct op *op)
{
    return op->max_results > 0 ? MIN(capacity->results, op->max_results) : capacity->results;
}

static inline size_t batch_byte_room(const struct batch *batch)
{
    return batch->capacity.query_bytes - batch->used.query_bytes;
}

static inline uint32_t batch_result_room(const struct batch *batch)
{
    return most_results(&batch->capacity, batch->op) - batch->used.results;
}

/* How many more queries fit, as one more group, whatever their bytes and results. */
static inline uint32_t batch_query_room(const struct batch *batch)
{
    return batch->used.groups < batch->capacity.groups
               ? batch->capacity.queries - batch->used.queries
               : 0;
}

/* Adds a group of that many bytes, queries and results, which must fit, and fills in its
 * `first_query` and `first_result`. Returns where the bytes go. */
static inline void *batch_add(struct batch *batch, size_t bytes, uint32_t queries, uint32_t results,
                              struct query_group group)
{
    void *coordinates = (char *)batch->queries + batch->used.query_bytes;
    group.first_query = batch->used.queries;
    group.first_result = batch->used.results;
    batch->groups[batch->used.groups++] = group;
    batch->used.queries += queries;
    batch->used.results += results;
    batch->used.query_bytes += bytes;
    return coordinates;
}

static inline void batch_convert(struct batch *batch, struct conversion *conversion)
{
    conversion->next = batch->conversions;
    batch->conversions = conversion;
    batch->converted_groups += conversion->source != ROWS_STORED;
    batch->replied_groups += conversion->reply != NULL;
}

static inline void batch_clear(struct batch *batch, const struct op *op)
{
    batch->op = op;
    batch->has_self_join = false;
    batch->conversions = NULL;
    batch->converted_groups = batch->replied_groups = 0;
    batch->used = (struct batch_size){0};
}

#endif
