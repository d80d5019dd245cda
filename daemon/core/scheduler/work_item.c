#include "daemon/core/scheduler/work_item.h"

#include <sys/param.h>

/* A small search is within all three. libknnd's parts of a large one are beyond at least one. */
#define SMALL_QUERIES 256
#define SMALL_RESULTS (16 << 10)
#define SMALL_BYTES (64 << 10)
/* A small count also takes at most one in this many parts of a batch. Less than the batcher's
 * GROWTH, or its own batches could not show that. */
#define SMALL_DIVISOR 4

void client_queues_init(struct client_queues *client)
{
    client->was_bulk = false;
    for (enum priority priority = 0; priority < PRIORITIES; priority++) {
        list_init(&client->queues[priority].items);
        list_init(&client->queues[priority].in_batcher);
    }
}

size_t work_item_bytes(const struct work_item *item, uint32_t queries)
{
    if (op_has(item->op, IN_POINTS))
        return queries * tree_row_size(&item->index->data.tree->shape);
    const uint64_t *starts = item->element_starts;
    return (starts != NULL ? starts[queries] - starts[0] : queries) * item->element_size;
}

uint32_t work_item_parallelism(const struct work_item *item)
{
    return item->op->parallelism != NULL ? item->op->parallelism(&item->index->data) : 1;
}

uint32_t work_item_min_queries(const struct work_item *item)
{
    return item->op->min_queries != NULL ? item->op->min_queries(&item->index->data) : 1;
}

static bool fits(const struct batch *batch, const struct work_item *item, uint32_t queries)
{
    if (item->op->max_queries != NULL &&
        batch->used.queries + queries > item->op->max_queries(&batch->capacity, &item->index->data))
        return false;
    return work_item_bytes(item, queries) <= batch_byte_room(batch) &&
           work_item_results(item, queries) <= batch_result_room(batch);
}

uint32_t work_item_fitting(const struct work_item *item, const struct batch *batch,
                           uint32_t queries)
{
    uint32_t fit = fits(batch, item, queries) ? queries : 0;
    while (queries - fit > 1) {
        uint32_t middle = fit + (queries - fit) / 2;
        if (fits(batch, item, middle))
            fit = middle;
        else
            queries = middle;
    }
    return fit;
}

bool work_item_is_slight(const struct work_item *item, uint32_t batch_size)
{
    return item->queries * SMALL_DIVISOR <= batch_size;
}

bool work_item_is_large(const struct work_item *item)
{
    uint32_t queries = item->queries;
    return queries > SMALL_QUERIES || work_item_results(item, queries) > SMALL_RESULTS ||
           work_item_bytes(item, queries) > SMALL_BYTES;
}

enum size_class work_item_size_class(const struct work_item *item)
{
    if (work_item_is_large(item))
        return SIZE_BULK;
    if (item->op->reads == READS_EVERYTHING)
        return SIZE_BULK;
    if (item->max_batch_size > 0 && !work_item_is_slight(item, item->max_batch_size))
        return SIZE_BULK;
    /* However few, they may wait for many chunks, and must not take a small search's slot. */
    if (index_is_streamed(item->index, item->op))
        return SIZE_BULK;
    return item->op->reads == READS_UNKNOWN && item->queries != 1 ? SIZE_UNKNOWN : SIZE_SMALL;
}
