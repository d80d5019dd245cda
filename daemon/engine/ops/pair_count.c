/* OP_PAIR_COUNT: a histogram of the keys from a group's queries to the points, by the group's k
 * edges. It does not flush, as the last edge usually takes in too much for a filter to help. */
#include <math.h>
#include <string.h>

#include "daemon/engine/ops/flat.h"
#include "daemon/engine/ops/range.h"
#include "daemon/engine/selftest/range_test.h"

static bool compile_kernels(const struct compilation *compilation)
{
    static const struct grid grids[BACKENDS] = {
        [BACKEND_PTX] = {256, 8, 4096},
        [BACKEND_PORTABLE] = {TILE, 1, 4096},
        [BACKEND_VECTOR] = {1, 2, 512},
    };
    return compile_for_tree(compilation, &pair_count_source, grids[compilation->variant->backend],
                            "");
}

static bool count_pairs(struct exec *exec)
{
    size_t edges = exec->slot->batch.used.results;
    return range_traverse(exec, BUF_KEY_RANGES, 1 + log2((double)edges),
                          CALL(pair_count, .all_edges = exec_buffer(exec, BUF_EDGES),
                               .edges = edges * scalar_size(exec->tree->shape.type),
                               .bins = edges * sizeof(cl_uint)));
}

/* A query's own point is at key 0, so the kernel has counted it below the first edge above that. */
static void discount_own_point(const struct batch *batch, const struct key_range *range)
{
    uint32_t bin = range->first_result, end = bin + range->results;
    while (bin < end && batch->edges[bin] == 0)
        bin++;
    if (bin < end)
        batch->totals[bin]--;
}

static bool run(struct exec *exec)
{
    if (!exec_clear_results(exec) || !chunk_scan_pass(exec, CHUNK_IN_KEY_RANGE, count_pairs) ||
        !exec_download(exec))
        return false;
    const struct batch *batch = &exec->slot->batch;
    for (uint32_t i = 0; batch->has_self_join && i < batch->used.queries; i++) {
        if (batch->key_ranges[i].excluded_id != NO_ID)
            discount_own_point(batch, &batch->key_ranges[i]);
    }
    return true;
}

/* ---- A flat index ---- */

static bool count_in_flat(struct exec *exec)
{
    size_t edges = exec->slot->batch.used.results;
    return flat_scan_ranges(exec, CALL(flat_pairs, .all_edges = exec_buffer(exec, BUF_EDGES),
                                       .edges = edges * scalar_size(exec->tree->shape.type),
                                       .bins = edges * sizeof(cl_uint)));
}

static bool run_flat(struct exec *exec)
{
    return exec_clear_results(exec) && flat_pass(exec, count_in_flat) && exec_download(exec);
}

/* ---- The test ---- */

/* A tile spans few bins of the first kind of histogram, and many of the second. */
#define FEW_EDGES 3
#define MANY_EDGES 150

/* Adds `count` queries, each `repeats` times, that share one histogram. */
static void add_histogram(struct range_test *test, const struct sample_query *queries,
                          uint32_t count, uint32_t repeats, const double *edges,
                          uint32_t edge_count)
{
    const struct fixture *fixture = test->fixture;
    struct batch *batch = test->batch;
    uint32_t first = batch->used.results;
    uint64_t *totals = memset(test->totals + first, 0, edge_count * sizeof *totals);
    for (uint32_t i = 0; i < count; i++) {
        const struct scan_query scan = {queries[i].coordinates, 0, INFINITY,
                                        queries[i].excluded_id};
        scan_pairs(&fixture->points, &scan, edges, edge_count, totals);
        for (uint32_t again = 0; again < repeats; again++) {
            batch->used.results = first;
            range_test_add(test, &queries[i], edges[edge_count - 1], edge_count,
                           edge_count * fixture->test->tile_limit);
        }
    }
    for (uint32_t i = 0; i < edge_count; i++) {
        batch->edges[first + i] = smallest_key_from(&fixture->converter, edges[i]);
        totals[i] *= repeats;
    }
}

/* The query's radius, less that part of its size. Under dot, it may be negative. */
static double edge_before(const struct sample_query *query, double part)
{
    return query->radius - fabs(query->radius) * part;
}

/* Each k's queries share two histograms. The first query has a point right on an edge of each. */
static void add_test_queries(struct range_test *test)
{
    uint32_t count = 2 * test->fixture->test->queries;
    for (const struct sample_query *queries = test->queries; queries < test->end;
         queries += count) {
        const double few[FEW_EDGES] = {edge_before(queries, 0.5), queries->radius, INFINITY};
        double many[MANY_EDGES];
        for (int i = 0; i < MANY_EDGES; i++)
            many[i] = edge_before(queries, 1 - i / 128.0);
        add_histogram(test, queries, count, 1, few, FEW_EDGES);
        add_histogram(test, queries, count, 1, many, MANY_EDGES);
    }
    /* A skipped row belongs to a histogram too. */
    struct key_range *empty = range_test_add_empty(test, 0);
    empty->first_result = test->batch->key_ranges->first_result;
    empty->results = test->batch->key_ranges->results;
}

static void add_repeated_query(struct range_test *test)
{
    add_histogram(test, test->queries, 1, test->fixture->test->repeats,
                  (const double[]){0, INFINITY}, 2);
}

static bool test_against_scan(struct fixture *fixture, struct error *error)
{
    return range_test_run(fixture, &pair_count_op, add_test_queries, error) &&
           (fixture->test->repeats == 0 ||
            range_test_run(fixture, &pair_count_op, add_repeated_query, error));
}

const struct op pair_count_op = {
    .id = OP_PAIR_COUNT,
    .name = "pair counts",
    .inputs = IN_POINTS | IN_KEY_RANGES | IN_EDGES,
    .output = OUT_TOTALS,
    .reads = READS_UNKNOWN,
    .max_results = MAX_EDGES,
    .parallelism = range_parallelism,
    .scratch = RANGE_SCRATCH,
    .compile = compile_kernels,
    .run = run,
    .compile_flat = flat_compile_ranges,
    .run_flat = run_flat,
    .test = test_against_scan,
    .trial = range_trial,
};
