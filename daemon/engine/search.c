#include "daemon/engine/search.h"

#include <stdlib.h>

#include "daemon/engine/ops/histogram.h"
#include "daemon/engine/ops/knn.h"
#include "daemon/engine/ops/match.h"
#include "daemon/engine/ops/query_sort.h"
#include "daemon/engine/ops/range.h"

static bool answer(struct exec *exec)
{
    const struct op *op = exec->slot->batch.op;
    /* A walk writes its traces afresh. The others add to them. */
    if (exec->strategy->traced && op != &knn_op && !slot_clear_traces(exec->slot, exec->error))
        return false;
    switch (op->id) {
    case OP_KNN:
        return walk_run(exec);
    case OP_KNN_SELECT:
        return tour_select(exec);
    case OP_RANGE_COUNT:
        return tour_count(exec);
    case OP_RANGE_LIST:
        return tour_list(exec);
    case OP_PAIR_COUNT:
        return tour_pairs(exec);
    case OP_HISTOGRAM:
        return chart_run(exec);
    case OP_MATCH:
        return match_run(exec);
    case OP_COUNT:
        break;
    }
    abort();
}

static bool make_trip(struct exec exec)
{
    exec.slot->work = 0;
    bool ok = slot_upload(exec.slot, exec.error) && route_batch(&exec) && answer(&exec);
    if (!ok)
        clFinish(exec.slot->queue); /* the steps that did start still use the batch and the index */
    return ok;
}

bool search_batch(struct slot *slot, const struct device_tree *resident,
                  const struct strategy *strategy, struct batch_run *run, struct error *error)
{
    return make_trip((struct exec){
        .slot = slot, .resident = resident, .strategy = strategy, .run = run, .error = error});
}

bool search_shelf(struct slot *slot, const struct device_corpus *shelf,
                  const struct strategy *strategy, struct batch_run *run, struct error *error)
{
    return make_trip((struct exec){
        .slot = slot, .shelf = shelf, .strategy = strategy, .run = run, .error = error});
}

bool search_chunks(struct chunk_scan *journey, struct batch_run *run, struct error *error)
{
    struct exec exec;
    bool ok = chunk_scan_begin(journey, &exec, run, error) && answer(&exec);
    chunk_scan_end(journey, ok);
    return ok;
}

bool search_on_device(struct slot *slot, const struct device_tree *resident,
                      const struct strategy *strategy, struct error *error)
{
    struct exec exec = {.slot = slot,
                        .resident = resident,
                        .strategy = strategy,
                        .run = &(struct batch_run){0},
                        .error = error};
    slot->work = 0;
    return route_batch(&exec) && walk_on_device(&exec);
}
