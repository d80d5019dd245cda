#include "daemon/engine/ops/flush.h"

#include <math.h>
#include <sys/param.h>

/* So that a round's claims cannot overflow their counter. */
#define MOST_IN_A_ROUND (UINT32_MAX / MAX_QUOTA)
/* A round is sized to leave this much room for queries that want more leaves than the last's. */
#define HEADROOM 1.25
/* A merge's queries may read this many times their share of a slice. Most read next to nothing, and
 * a second launch for the few that do not would cost an H100 3%. */
#define MERGE_SHARES 4

/* One round for each query of a list. It takes several, if their pairs do not all fit at once. */
struct sweep {
    cl_mem rows, next_rows;
    cl_uint count, quota;
    double pairs_each; /* to expect */
    cl_uint first;     /* of those that have yet to have theirs */
    cl_uint listed;    /* in `next_rows` */
};

static cl_uint stripes_for(const struct exec *exec)
{
    cl_uint stripes = exec->resident->toolkit.tuning->stripes;
    while (stripes > 1 && (size_t)stripes * exec->resident->shape.leaves > STRIPED_COUNTERS)
        stripes /= 2;
    return stripes;
}

/* Returns the round's tally, or NULL. */
static const struct round_counters *enlist(const struct exec *exec, const struct sweep *sweep,
                                           cl_uint count)
{
    struct slot *slot = exec->slot;
    const struct toolkit *toolkit = &exec->resident->toolkit;
    cl_uint stripes = stripes_for(exec);
    size_t counters =
        sizeof(struct round_counters) + sizeof(cl_uint) * stripes * exec->resident->shape.leaves;
    bool ok =
        slot_fill(slot, BUF_COUNTERS, 0, counters, exec->error) &&
        exec_launch_search(exec, &toolkit->enlist, count,
                           ARGUMENTS(ARGUMENT(sweep->rows), ARGUMENT(sweep->first), ARGUMENT(count),
                                     ARGUMENT(sweep->quota), ARGUMENT(slot->pair_capacity),
                                     ARGUMENT(stripes), ARGUMENT(slot->device[BUF_COUNTERS]),
                                     ARGUMENT(slot->device[BUF_PAIRS]), ARGUMENT(sweep->next_rows),
                                     ARGUMENT(sweep->listed))) &&
        slot_read_counters(slot, exec->error);
    return ok ? slot_counters(slot) : NULL;
}

static bool fill_buffers(const struct exec *exec, size_t pairs)
{
    const struct device_tree *resident = exec->resident;
    const cl_mem *arrays = exec->slot->device;
    cl_uint stripes = stripes_for(exec);
    return exec_launch(exec, &resident->toolkit.allot, resident->shape.leaves,
                       ARGUMENTS(ARGUMENT(arrays[BUF_COUNTERS]), ARGUMENT(resident->shape.leaves),
                                 ARGUMENT(stripes), ARGUMENT(arrays[BUF_JOBS]))) &&
           exec_launch(exec, &resident->toolkit.seat, pairs,
                       ARGUMENTS(ARGUMENT(arrays[BUF_COUNTERS]), ARGUMENT(arrays[BUF_PAIRS]),
                                 ARGUMENT(arrays[BUF_BUCKETS]), ARGUMENT(arrays[BUF_PAIR_LEAVES])));
}

/* No job has more seats than the round has queries. */
static bool filter(const struct exec *exec, size_t pairs, cl_uint queries)
{
    const struct device_tree *resident = exec->resident;
    const struct costs *costs = &resident->toolkit.tuning->costs;
    const cl_mem *arrays = exec->slot->device;
    double pair = resident->toolkit.filter_kind == FILTER_F16 ? costs->f16_pair : costs->pair;
    double each = (costs->leaf + pair * MIN(queries, JOB_SIZE)) * exec_read_size(exec);
    cl_uint jobs = (cl_uint)most_jobs(pairs, resident->shape.leaves);
    bool ok = true;
    for (cl_uint first = 0, count = 0; ok && first < jobs; first += count) {
        ok = exec_reserve_part(exec, jobs - first, each, &count);
        cl_uint end = first + count;
        ok = ok && exec_launch_search(
                       exec, &resident->toolkit.filter, count,
                       ARGUMENTS(ARGUMENT(arrays[BUF_COUNTERS]), ARGUMENT(first), ARGUMENT(end),
                                 ARGUMENT(arrays[BUF_JOBS]), ARGUMENT(arrays[BUF_BUCKETS]),
                                 ARGUMENT(arrays[BUF_MASKS]), ARGUMENT(resident->frames),
                                 ARGUMENT(resident->halves)));
    }
    return ok;
}

static bool launch_merge(const struct exec *exec, cl_mem rows, cl_uint first, cl_uint count,
                         cl_uint budget)
{
    const cl_mem *arrays = exec->slot->device;
    return exec_launch_k_classes(exec, exec->resident->toolkit.merges, count,
                                 ARGUMENTS(ARGUMENT(rows), ARGUMENT(first), ARGUMENT(count),
                                           ARGUMENT(budget), ARGUMENT(arrays[BUF_COUNTERS]),
                                           ARGUMENT(arrays[BUF_PAIR_LEAVES]),
                                           ARGUMENT(arrays[BUF_MASKS])));
}

/* Launches until none of those queries has pairs left. The reads are shared among those that do. */
static bool merge_part(const struct exec *exec, cl_mem rows, cl_uint first, cl_uint count)
{
    const struct round_counters *counters = slot_counters(exec->slot);
    for (cl_uint left = count;;) {
        cl_uint earlier = counters->unrefined;
        cl_uint budget = exec_budget(exec, exec_read_size(exec), (double)left / MERGE_SHARES);
        if (!launch_merge(exec, rows, first, count, budget) ||
            !slot_read_counters(exec->slot, exec->error))
            return false;
        left = counters->unrefined - earlier;
        if (left == 0)
            return true;
        if (!exec_end_slice(exec))
            return false;
    }
}

/* Few octets pass the filter as a rule, but all may. If even those fit a slice, nothing is awaited.
 */
static bool merge(const struct exec *exec, const struct sweep *sweep, cl_uint queries, size_t pairs)
{
    double leaf_size = TILE * exec_read_size(exec);
    if ((double)pairs * leaf_size <= exec_slice(exec))
        return launch_merge(exec, sweep->rows, sweep->first, queries, NO_BUDGET);
    bool ok = true;
    for (cl_uint done = 0, count = 0; ok && done < queries; done += count)
        ok = exec_reserve_part(exec, queries - done, leaf_size, &count) &&
             merge_part(exec, sweep->rows, sweep->first + done, count);
    return ok;
}

static bool run_sweep(const struct exec *exec, struct sweep *sweep)
{
    size_t capacity = exec->slot->pair_capacity;
    uint32_t nodes = MIN(NODES_FOR(sweep->quota), exec->resident->shape.first_leaf);
    double each = nodes * exec_read_size(exec);
    while (sweep->first < sweep->count) {
        double fitting = ceil((double)capacity / fmin(fmax(sweep->pairs_each, 1), sweep->quota));
        cl_uint count = (cl_uint)fmin(fitting, MIN(sweep->count - sweep->first, MOST_IN_A_ROUND));
        const struct round_counters *counters =
            exec_reserve_part(exec, count, each, &count) ? enlist(exec, sweep, count) : NULL;
        if (counters == NULL)
            return false;
        size_t pairs = MIN(counters->claimed, capacity + MAX_QUOTA);
        if (pairs > 0 && !(fill_buffers(exec, pairs) && filter(exec, pairs, count) &&
                           merge(exec, sweep, count, pairs)))
            return false;
        sweep->first += count;
        sweep->listed += counters->unfinished;
        sweep->pairs_each = HEADROOM * counters->claimed / count;
    }
    return true;
}

bool flush_run(const struct exec *exec, uint32_t count)
{
    const struct tuning *tuning = exec->resident->toolkit.tuning;
    struct sweep sweep = {
        .rows = exec->slot->device[UNFINISHED],
        .next_rows = exec->slot->device[BUF_GATHERED],
        .count = count,
        .quota = tuning->first_quota,
        .pairs_each = tuning->first_quota,
    };
    /* The nearest leaves tighten a bound most, so the first rounds take few. */
    while (sweep.count > 0) {
        if (!run_sweep(exec, &sweep))
            return false;
        sweep = (struct sweep){
            .rows = sweep.next_rows,
            .next_rows = sweep.rows,
            .count = sweep.listed,
            .quota = MIN(sweep.quota * QUOTA_GROWTH, MAX_QUOTA),
            .pairs_each = sweep.pairs_each * QUOTA_GROWTH,
        };
    }
    return true;
}
