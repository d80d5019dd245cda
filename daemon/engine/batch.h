/* One trip to a device: queries against one index, and room for their results. Plain memory. */
#ifndef DAEMON_ENGINE_BATCH_H
#define DAEMON_ENGINE_BATCH_H

#include <stddef.h>

#include "kernels/layout.h"

#define MAX_K 1024

struct batch_size {
    uint32_t asks;
    uint32_t queries;
    uint32_t results;
    size_t query_bytes;
};

struct batch {
    struct batch_size capacity, used;
    struct ask *asks;
    void *queries; /* [query][dimension], in the index's type */
    void *keys;    /* [result], likewise */
    uint32_t *ids; /* [result]; a short row ends with NO_ID. Each search moves it. */
};

/* How many more queries with this k fit, as one more ask. */
static inline uint32_t batch_room(const struct batch *batch, size_t row_size, uint32_t k)
{
    size_t room = batch->capacity.queries - batch->used.queries;
    size_t by_bytes = (batch->capacity.query_bytes - batch->used.query_bytes) / row_size;
    size_t by_results = (batch->capacity.results - batch->used.results) / k;
    room = by_bytes < room ? by_bytes : room;
    room = by_results < room ? by_results : room;
    return batch->used.asks < batch->capacity.asks ? (uint32_t)room : 0;
}

/* Adds an ask for `count` queries, which must fit, and fills in its `first_query` and
 * `first_result`. Returns where their coordinates go. */
static inline void *batch_add(struct batch *batch, size_t row_size, uint32_t count, struct ask ask)
{
    void *coordinates = (char *)batch->queries + batch->used.query_bytes;
    ask.first_query = batch->used.queries;
    ask.first_result = batch->used.results;
    batch->asks[batch->used.asks++] = ask;
    batch->used.queries += count;
    batch->used.results += count * ask.k;
    batch->used.query_bytes += count * row_size;
    return coordinates;
}

static inline void batch_clear(struct batch *batch)
{
    batch->used = (struct batch_size){0};
}

#endif
