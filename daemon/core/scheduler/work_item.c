#include "daemon/core/scheduler/work_item.h"

#include <sys/param.h>

/* A small search is within all three. libknnd's parts of a large one are beyond at least one. */
#define SMALL_QUERIES 256
#define SMALL_RESULTS (16 << 10)
#define SMALL_BYTES (64 << 10)
/* A small count also takes at most one in this many parts of a batch. Less than the batcher's
 * GROWTH, or its own batches could not show that. */
#define SMALL_PARTS 4

void line_init(struct line *line)
{
    line->was_bulk = false;
    for (enum traffic traffic = 0; traffic < TRAFFICS; traffic++) {
        list_init(&line->lanes[traffic].demands);
        list_init(&line->lanes[traffic].in_batcher);
    }
}

size_t demand_bytes(const struct demand *demand, uint32_t queries)
{
    if (op_has(demand->op, IN_POINTS))
        return queries * tree_row_size(&demand->index->data.tree->shape);
    const uint64_t *starts = demand->element_starts;
    return (starts != NULL ? starts[queries] - starts[0] : queries) * demand->element_size;
}

uint32_t demand_teams(const struct demand *demand)
{
    return demand->op->parallelism != NULL ? demand->op->parallelism(&demand->index->data) : 1;
}

uint32_t demand_fewest(const struct demand *demand)
{
    return demand->op->min_queries != NULL ? demand->op->min_queries(&demand->index->data) : 1;
}

static bool fits(const struct batch *batch, const struct demand *demand, uint32_t queries)
{
    if (demand->op->max_queries != NULL &&
        batch->used.queries + queries >
            demand->op->max_queries(&batch->capacity, &demand->index->data))
        return false;
    return demand_bytes(demand, queries) <= batch_byte_room(batch) &&
           demand_results(demand, queries) <= batch_result_room(batch);
}

uint32_t demand_fitting(const struct demand *demand, const struct batch *batch, uint32_t queries)
{
    uint32_t fit = fits(batch, demand, queries) ? queries : 0;
    while (queries - fit > 1) {
        uint32_t middle = fit + (queries - fit) / 2;
        if (fits(batch, demand, middle))
            fit = middle;
        else
            queries = middle;
    }
    return fit;
}

bool demand_is_slight(const struct demand *demand, uint32_t pace)
{
    return demand->queries * SMALL_PARTS <= pace;
}

bool demand_is_large(const struct demand *demand)
{
    uint32_t queries = demand->queries;
    return queries > SMALL_QUERIES || demand_results(demand, queries) > SMALL_RESULTS ||
           demand_bytes(demand, queries) > SMALL_BYTES;
}

enum heft demand_heft(const struct demand *demand)
{
    if (demand_is_large(demand))
        return HEFT_BULK;
    if (demand->op->reads == READS_EVERYTHING)
        return HEFT_BULK;
    if (demand->most_in_batch > 0 && !demand_is_slight(demand, demand->most_in_batch))
        return HEFT_BULK;
    /* However few, they may wait for many chunks, and must not take a small search's slot. */
    if (index_is_streamed(demand->index, demand->op))
        return HEFT_BULK;
    return demand->op->reads == READS_UNKNOWN && demand->queries != 1 ? HEFT_UNKNOWN : HEFT_SMALL;
}
