#include "daemon/engine/ops/flush.h"

#include <math.h>

/* A walk through fewer leaves is over before a flush has begun. */
#define FEWEST_LEAVES 8
/* A tree prunes little if the typical query reads one in this many of its leaves. */
#define UNPRUNED_PARTS 8
/* So that a round's claims cannot overflow their counter. */
#define MOST_IN_A_ROUND (UINT32_MAX / MAX_QUOTA)

/* ---- Preparing a tree ---- */

size_t leaf_scales_size(const struct tree_shape *shape)
{
    return scalar_size(shape->type) * (shape->dimensions + 1) * shape->leaves;
}

size_t points_f16_size(const struct tree_shape *shape)
{
    return sizeof(cl_uint4) * F16_STEPS(shape->dimensions) * TILE * shape->tiles;
}

enum filter flush_choose_filter(const struct device_info *device, const struct tree_shape *shape,
                                const struct strategy *strategy)
{
    const struct tuning *tuning = backend_tuning(strategy->backend);
    bool may_pay = shape->leaves >= FEWEST_LEAVES && shape->dimensions >= tuning->flush_dimensions;
    if (!tristate_resolve(strategy->flushing, may_pay))
        return FILTER_NONE;
    if (!tree_has_margins(shape))
        return FILTER_EXACT;
    bool f16_pays = shape->dimensions >= tuning->f16_dimensions &&
                    points_f16_size(shape) <= device->largest_buffer;
    return tristate_resolve(strategy->quantising, f16_pays) ? FILTER_F16 : FILTER_EXACT;
}

bool flush_compile(const struct compilation *compilation)
{
    const struct tuning *tuning = compilation->tuning;
    if (!compile(compilation, &bucket_source, tuning->elementwise, "%s", ""))
        return false;
    if (compilation->variant->filter == FILTER_EXACT)
        return compile_for_tiles(compilation, &filter_exact_source, tuning->exact_filter, "");
    bool is_wide = F16_STEPS(compilation->variant->shape.dimensions) >= WIDE_STEPS;
    return compile_for_tiles(compilation, &filter_f16_source,
                             grid_widened(tuning->f16_filter, tuning->wide_f16_filter, is_wide),
                             "") &&
           compile_for_tiles(compilation, &pack_f16_source, tuning->f16_filter, "");
}

/* ---- The cost model ---- */

struct workload workload_of(const struct exec *exec)
{
    const struct batch *batch = &exec->slot->batch;
    const struct tree_shape *shape = &exec->tree->shape;
    const struct prune_stats *stats = &exec->tree->prune_stats;
    double results_each = batch->op->output == OUT_NEIGHBOURS
                              ? (double)batch->used.results / batch->used.queries
                              : PRUNE_STATS_K;
    /* A larger k meets more of the tree, but far less than in proportion. */
    double growth = sqrt(results_each / PRUNE_STATS_K);
    double scale = prunes_nothing(stats) ? growth * shape->leaves / stats->leaves : growth;
    return (struct workload){exec->queries, fmin(stats->tiles * scale, shape->tiles),
                             fmin(stats->leaves * scale, shape->leaves), growth};
}

static double pair_cost(const struct exec *exec)
{
    const struct costs *costs = &exec->tuning->costs;
    return exec->resident->filter == FILTER_F16 ? costs->f16_pair : costs->pair;
}

double flush_cost(const struct exec *exec, struct workload workload)
{
    const struct costs *costs = &exec->tuning->costs;
    double pairs = workload.queries * workload.leaves;
    return workload.queries * workload.growth * costs->query + pairs * pair_cost(exec) +
           fmin(pairs, exec->tree->shape.leaves) * costs->leaf;
}

uint32_t walk_budget(const struct exec *exec)
{
    const struct costs *costs = &exec->tuning->costs;
    const struct workload workload = workload_of(exec);
    /* A batch ends with its costliest query, which is about this many times the mean. */
    double tail = 1 + log(workload.queries) / 3;
    double walk = workload.tiles * (workload.queries + tail * costs->lone_tile);
    double flush = costs->rounds + flush_cost(exec, workload);
    if (flush < walk)
        return ONE_LEAF;
    /* By then, one query has taken twice as long as the batch and a flush together. */
    return (uint32_t)fmin(ONE_LEAF + 2 * (walk + flush) / costs->lone_tile, NO_BUDGET);
}

uint32_t flush_min_queries(const struct dataset *data)
{
    const struct tree *tree = data->tree;
    return tree->prune_stats.leaves * UNPRUNED_PARTS >= tree->shape.leaves ? JOB_SIZE : 1;
}

/* ---- A round ---- */

cl_uint flush_stripes(const struct exec *exec)
{
    cl_uint stripes = exec->tuning->stripes;
    while (stripes > 1 && (size_t)stripes * exec->tree->shape.leaves > STRIPED_COUNTERS)
        stripes /= 2;
    return stripes;
}

bool flush_begin_round(const struct exec *exec)
{
    size_t buffer_sizes = sizeof(cl_uint) * flush_stripes(exec) * exec->tree->shape.leaves;
    return exec_clear(exec, BUF_COUNTERS, sizeof(struct round_counters) + buffer_sizes);
}

cl_uint flush_round_size(const struct exec *exec, cl_uint left, double pairs_each)
{
    double fitting = ceil(exec->slot->pair_capacity / fmax(pairs_each, 1));
    return (cl_uint)fmin(fitting, MIN(left, MOST_IN_A_ROUND));
}

static bool sort_pairs(const struct exec *exec, size_t pairs)
{
    cl_mem counters = exec_buffer(exec, BUF_COUNTERS);
    cl_uint leaves = exec->tree->shape.leaves;
    return exec_launch(exec, leaves,
                       CALL(bucket_offsets, .counters = counters, .leaves = leaves,
                            .stripes = flush_stripes(exec), .jobs = exec_buffer(exec, BUF_JOBS))) &&
           exec_launch(exec, pairs,
                       CALL(bucket_scatter, .counters = counters,
                            .pairs = exec_buffer(exec, BUF_PAIRS),
                            .entries = exec_buffer(exec, BUF_BUCKETS),
                            .pair_leaves = exec_buffer(exec, BUF_PAIR_LEAVES)));
}

static bool filter_pairs(const struct exec *exec, const struct flush *flush, size_t pairs)
{
    /* No job has more entries than the round has queries. */
    double job = exec->tuning->costs.leaf + pair_cost(exec) * MIN(flush->queries, JOB_SIZE);
    cl_uint jobs = (cl_uint)most_jobs(pairs, exec->tree->shape.leaves);
    bool ok = true;
    for (cl_uint first = 0, count = 0; ok && first < jobs; first += count)
        ok =
            exec_reserve_part(exec, jobs - first, job * exec_read_size(exec), &count) &&
            exec_launch_search(exec, count,
                               CALL(flush_filter, .bounds = flush->bounds,
                                    .bound_stride = (cl_uint)(flush->bound_size / sizeof(uint64_t)),
                                    .counters = exec_buffer(exec, BUF_COUNTERS), .first_job = first,
                                    .end_job = first + count, .jobs = exec_buffer(exec, BUF_JOBS),
                                    .entries = exec_buffer(exec, BUF_BUCKETS),
                                    .masks = exec_buffer(exec, BUF_MASKS),
                                    .leaf_scales = exec->tree->packed_scales,
                                    .points_f16 = exec->tree->packed_points));
    return ok;
}

bool flush_finish_round(const struct exec *exec, const struct flush *flush)
{
    size_t pairs = MIN(slot_counters(exec->slot)->claimed, exec->slot->pair_capacity + MAX_QUOTA);
    return pairs == 0 || (sort_pairs(exec, pairs) && filter_pairs(exec, flush, pairs) &&
                          flush->sink(exec, flush, pairs));
}
