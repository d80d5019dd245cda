#include "daemon/engine/ops/knn.h"

#include <assert.h>
#include <math.h>
#include <sys/param.h>

#include "daemon/engine/ops/cost_model.h"
#include "daemon/engine/ops/flush.h"
#include "daemon/engine/residency/chunk_scan.h"

/* A launch has so few queries that each has a share of at least this many times the typical reads.
 * More would make launches short, and fewer would have many queries ask for extensions. */
#define LEAST_SHARE 3

/* Some of a batch's queries, to be walked until each ends or stops. */
struct walk_list {
    cl_mem rows; /* NULL for the batch's own order */
    cl_uint count;
    cl_uint start;     /* an enum walk_start */
    cl_mem unfinished; /* for the rows that stop */
};

static bool can_flush(const struct exec *exec)
{
    return exec->resident->toolkit.filter_kind != FILTER_NONE &&
           exec->strategy->flushing != TRISTATE_NEVER;
}

/* On a GPU, only a flush carries on from a bookmark. A tree without one has few leaves. */
static bool can_stop(const struct exec *exec)
{
    return can_flush(exec) || exec->strategy->backend == BACKEND_VECTOR;
}

static uint32_t choose_budget(const struct exec *exec)
{
    const struct device_tree *resident = exec->resident;
    if (!can_flush(exec))
        return NO_BUDGET;
    if (exec->strategy->flushing == TRISTATE_ALWAYS)
        return MAX(ONE_LEAF, exec->strategy->least_budget);
    struct costs costs = resident->toolkit.tuning->costs;
    if (resident->toolkit.filter_kind == FILTER_F16)
        costs.pair = costs.f16_pair;
    const struct batch_size *all = &exec->slot->batch.used;
    const struct batch_size share = {
        .queries = exec->queries,
        .results = (uint32_t)((uint64_t)all->results * exec->queries / all->queries),
    };
    return budget_for(&costs, &resident->shape, &resident->prune_stats, &share);
}

static double least_share(const struct exec *exec, uint32_t budget)
{
    const struct device_tree *resident = exec->resident;
    if (!can_stop(exec))
        return resident->shape.tiles;
    double typical =
        typical_reads(&resident->shape, &resident->prune_stats, &exec->slot->batch.used);
    double most = fmin(budget, exec_budget(exec, exec_read_size(exec), 1));
    return fmax(fmin(LEAST_SHARE * typical, most), TILE);
}

/* For a launch of so many queries, after others that asked for so many extensions. */
static struct walk_limits limits_for(const struct exec *exec, uint32_t budget, uint32_t queries,
                                     uint32_t extensions)
{
    if (!can_stop(exec))
        return (struct walk_limits){.least = NO_BUDGET};
    double read_size = exec_read_size(exec);
    uint32_t share = exec_budget(exec, read_size, queries);
    return (struct walk_limits){
        .least = MIN(budget, share),
        .budget = budget,
        .share = share,
        .most = exec_budget(exec, read_size, 1),
        .extensions = extensions + (uint32_t)(exec_slice(exec) / read_size / TILE),
    };
}

/* Leaves the header on the host, and with `download` the results so far. */
static bool walk_list(const struct exec *exec, const struct walk_list *list, uint32_t budget,
                      bool download)
{
    struct slot *slot = exec->slot;
    struct error *error = exec->error;
    const struct batch_header *header = slot->host[BUF_OUTPUT];
    bool ok = slot->header_is_zero || slot_fill(slot, BUF_OUTPUT, 0, sizeof *header, error);
    slot->header_is_zero = false;
    for (cl_uint first = 0, count; ok && first < list->count; first += count) {
        double each = least_share(exec, budget) * exec_read_size(exec);
        if (!exec_reserve_part(exec, list->count - first, each, &count))
            return false;
        const struct walk_limits limits =
            limits_for(exec, budget, count, first > 0 ? header->extensions : 0);
        ok = exec_launch_k_classes(exec, exec->resident->toolkit.walks, count,
                                   ARGUMENTS(ARGUMENT(list->rows), ARGUMENT(first), ARGUMENT(count),
                                             ARGUMENT(limits), ARGUMENT(list->unfinished),
                                             ARGUMENT(list->start))) &&
             (download && first + count == list->count
                  ? slot_download(slot, exec->resident->shape.type, error)
                  : slot_fetch(slot, BUF_OUTPUT, sizeof *header, error)) &&
             slot_wait(slot, error);
    }
    slot->header_is_zero = ok && header->unfinished == 0 && header->extensions == 0;
    return ok;
}

static uint32_t unfinished(const struct exec *exec)
{
    return ((const struct batch_header *)exec->slot->host[BUF_OUTPUT])->unfinished;
}

/* Finishes the queries in UNFINISHED without a flush. Each list begins a new slice. */
static bool walk_on(const struct exec *exec)
{
    const cl_mem *arrays = exec->slot->device;
    cl_mem rows = arrays[UNFINISHED], next_rows = arrays[BUF_GATHERED];
    while (unfinished(exec) > 0) {
        const struct walk_list list = {rows, unfinished(exec), START_FROM_STATE, next_rows};
        if (!exec_end_slice(exec) || !walk_list(exec, &list, NO_BUDGET, false))
            return false;
        rows = list.unfinished;
        next_rows = list.rows;
    }
    return true;
}

static bool walk(const struct exec *exec, enum walk_start start, bool download)
{
    const struct walk_list all = {exec->order, exec->queries, start,
                                  exec->slot->device[UNFINISHED]};
    uint32_t budget = choose_budget(exec);

    /* The walk is likely to finish a batch that has a real budget, and then one copy does. */
    bool hopeful = download && budget != ONE_LEAF;
    if (!walk_list(exec, &all, budget, hopeful))
        return false;
    if (unfinished(exec) == 0 && (hopeful || !download))
        return true;
    return (can_flush(exec) ? flush_run(exec, unfinished(exec)) : walk_on(exec)) &&
           (download ? exec_download(exec) : slot_wait(exec->slot, exec->error));
}

static bool start_at_home(struct exec *visit)
{
    return walk(visit, START_AFRESH, false);
}

static bool resume_abroad(struct exec *visit)
{
    assert(visit->resident->shape.chunked); /* no other tree's walk is compiled to resume */
    return walk(visit, START_FROM_RESULTS, false);
}

bool walk_run(struct exec *exec)
{
    if (exec->journey == NULL)
        return walk(exec, START_AFRESH, true);
    /* A query's own chunk gives it a bound, which keeps it out of most others. */
    return chunk_scan_pass(exec, CHUNK_NEAREST, start_at_home) &&
           chunk_scan_pass(exec, CHUNK_WITHIN_BOUND, resume_abroad) && exec_download(exec);
}

bool walk_on_device(const struct exec *exec)
{
    return walk(exec, START_AFRESH, false);
}
