#include "daemon/engine/ops/range.h"

#include <math.h>

#include "daemon/engine/ops/flush.h"

enum range_build {
    PLAIN_BUILD,
    FLUSHING_BUILD,
};

/* A plain traversal reads each leaf's node, which takes as long as this many tiles. */
#define NODE_COST 3

/* One kernel's launches over a batch. */
struct traversal {
    struct flush flush;
    struct kernel_call call;
    double read_size;
    struct range_args shared; /* what all the launches have in common */
};

bool range_compile(const struct compilation *compilation, const struct source *source)
{
    struct grid grid = compilation->tuning->range;
    return compile_for_tree(compilation, source, grid, "") &&
           (compilation->variant->filter == FILTER_NONE ||
            compile_for_tree(compilation, source, grid, "-DFLUSHING"));
}

uint32_t range_parallelism(const struct dataset *data)
{
    return 1U << MIN(data->tree->shape.height, MAX_SPLIT_BITS);
}

static struct range_args shared_args(const struct exec *exec, enum slot_buffer ranges)
{
    size_t size = ranges == BUF_SELECTIONS ? sizeof(struct select_state) : sizeof(struct key_range);
    return (struct range_args){
        .point_count = exec->tree->shape.points,
        .ranges = exec_buffer(exec, ranges),
        .range_stride = (cl_uint)(size / sizeof(uint64_t)),
        .order = exec->order,
        .budget = NO_BUDGET,
        .counters = exec_buffer(exec, BUF_COUNTERS),
        .pairs = exec_buffer(exec, BUF_PAIRS),
        .pair_capacity = exec->slot->pair_capacity,
        .stripes = flush_stripes(exec),
    };
}

static bool launch(const struct exec *exec, struct kernel_call call, const struct range_args *args)
{
    *(struct range_args *)call.arguments = *args;
    return exec_launch_search(exec, args->count, call);
}

/* ---- The flush ---- */

static bool should_flush(const struct exec *exec)
{
    const struct workload workload = workload_of(exec);
    /* The launches take a fixed time, in which fewer tiles are read the wider they are. */
    double launches = exec->tuning->costs.rounds * exec->tuning->least_read / exec_read_size(exec);
    double cost = launches + flush_cost(exec, workload);
    double plain = workload.queries * (workload.tiles + NODE_COST * workload.leaves);
    return flush_is_possible(exec) && tristate_resolve(exec->strategy->flushing, cost < plain);
}

/* The sink: the same kernel again, on the tiles that passed the filter. It has no use for
 * BUF_PAIR_LEAVES, so the list of candidates goes there. */
static bool visit_candidates(const struct exec *exec, const struct flush *flush, size_t pairs)
{
    const struct traversal *traversal = CONTAINER_OF(flush, struct traversal, flush);
    struct range_args args = traversal->shared;
    args.candidates = exec_buffer(exec, BUF_PAIR_LEAVES);
    args.masks = exec_buffer(exec, BUF_MASKS);
    args.split_bits = 0;
    if (!exec_launch(exec, pairs,
                     CALL(list_candidates, .counters = args.counters,
                          .entries = exec_buffer(exec, BUF_BUCKETS), .masks = args.masks,
                          .candidates = args.candidates)) ||
        exec_read_counters(exec) == NULL)
        return false;

    /* Any part may hold the candidates with the most tiles, so parts go by the worst case. */
    const struct round_counters *counters = slot_counters(exec->slot);
    cl_uint all = counters->candidates;
    double bytes = traversal->read_size * counters->candidate_tiles;
    double each = bytes <= exec_slice(exec) ? bytes / MAX(all, 1) : traversal->read_size * TILE;
    bool ok = true;
    for (; ok && args.first < all; args.first += args.count)
        ok = exec_reserve_part(exec, all - args.first, each, &args.count) &&
             launch(exec, traversal->call, &args);
    return ok;
}

/* ---- Launches ---- */

/* Launches some work items until none stops. Adds up the pairs that they claim. */
static bool finish_work_items(const struct exec *exec, struct traversal *traversal,
                              struct range_args args, double *pairs)
{
    bool flushes = traversal->call.build == FLUSHING_BUILD;
    for (unsigned nth = 0;; nth++) {
        args.stopping = exec_buffer(exec, BUF_SCRATCH + nth % 2);
        args.budget = exec_budget(exec, traversal->read_size, args.count);
        bool ok = flushes ? flush_begin_round(exec)
                          : exec_clear(exec, BUF_COUNTERS, sizeof(struct round_counters));
        if (!ok || !launch(exec, traversal->call, &args) || exec_read_counters(exec) == NULL)
            return false;
        *pairs += slot_counters(exec->slot)->claimed;
        traversal->flush.queries = args.count;
        args.count = slot_counters(exec->slot)->unfinished;
        args.stopped = args.stopping;
        if (flushes && !flush_finish_round(exec, &traversal->flush))
            return false;
        if (args.count == 0)
            return true;
        if (!exec_end_slice(exec))
            return false;
    }
}

/* As many work items to a query as it takes to occupy the device. In a flush they would each read
 * the same nodes, and the filter occupies the device anyway. */
static cl_uint split_bits_for(const struct exec *exec, bool flushes)
{
    cl_uint bits = 0;
    while (bits < MIN(exec->tree->shape.height, MAX_SPLIT_BITS) &&
           tristate_resolve(exec->strategy->splitting,
                            !flushes && (size_t)exec->queries << (bits + 1) <= exec_width(exec)))
        bits++;
    return bits;
}

static bool traverse(const struct exec *exec, struct traversal *traversal, bool flushes)
{
    const struct tree_shape *shape = &exec->tree->shape;
    traversal->shared.split_bits = split_bits_for(exec, flushes);
    traversal->call.build = flushes ? FLUSHING_BUILD : PLAIN_BUILD;
    struct range_args args = traversal->shared;
    cl_uint all = args.count = exec->queries << args.split_bits;
    uint32_t most_leaves = howmany(shape->leaves, 1U << args.split_bits);

    /* If no work item can use up its budget, nothing is awaited. */
    uint32_t most_reads = shape->first_leaf + most_leaves * (TILE + 1);
    if (!flushes && most_reads <= exec_budget(exec, traversal->read_size, all))
        return exec_reserve(exec, traversal->read_size * most_reads * all) &&
               launch(exec, traversal->call, &args);

    cl_uint room = exec->slot->batch.capacity.queries + SPARE_STATES;
    double pairs_each = workload_of(exec).leaves;
    for (; args.first < all; args.first += args.count) {
        cl_uint most = MIN(all - args.first, room);
        if (flushes)
            most = flush_round_size(exec, most, fmin(FLUSH_HEADROOM * pairs_each, most_leaves));
        double pairs = 0;
        if (!exec_reserve_part(exec, most, TILE * traversal->read_size, &args.count) ||
            !finish_work_items(exec, traversal, args, &pairs))
            return false;
        pairs_each = pairs / args.count;
    }
    return true;
}

bool range_traverse(const struct exec *exec, enum slot_buffer ranges, double weight,
                    struct kernel_call call)
{
    struct traversal traversal = {
        .flush = {exec_buffer(exec, BUF_KEY_RANGES), sizeof(struct key_range),
                  .sink = visit_candidates},
        .call = call,
        .read_size = weight * exec_read_size(exec),
        .shared = shared_args(exec, ranges),
    };
    return traverse(exec, &traversal, ranges == BUF_KEY_RANGES && should_flush(exec));
}

bool range_launch_once(const struct exec *exec, struct kernel_call call)
{
    struct range_args args = shared_args(exec, BUF_KEY_RANGES);
    args.count = exec->queries;
    return launch(exec, call, &args);
}
