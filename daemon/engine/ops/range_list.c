/* OP_RANGE_LIST: the points in each query's key range, in order unless it has more than MAX_K
 * results. A range without room for them all gets none. The bits of the first key of a range that
 * gets none are its count of points. */
#include "daemon/engine/ops/flat.h"
#include "daemon/engine/ops/flush.h"
#include "daemon/engine/ops/range.h"
#include "daemon/engine/ops/select.h"
#include "daemon/engine/selftest/range_test.h"

static bool compile_kernels(const struct compilation *compilation)
{
    return range_compile(compilation, &range_list_source) && select_compile_sort(compilation);
}

static bool list_points(struct exec *exec)
{
    return range_traverse(exec, BUF_KEY_RANGES, POINTWISE_WEIGHT,
                          CALL(range_list, .filled = exec_buffer(exec, BUF_FILLED)));
}

static bool run(struct exec *exec)
{
    return exec_clear_used(exec, BUF_FILLED) &&
           chunk_scan_pass(exec, CHUNK_IN_KEY_RANGE, list_points) && select_sort(exec) &&
           exec_download(exec);
}

static bool compile_flat(const struct compilation *compilation)
{
    return flat_compile_ranges(compilation) && select_compile_sort(compilation);
}

static bool list_in_flat(struct exec *exec)
{
    return flat_scan_ranges(exec, CALL(flat_list, .filled = exec_buffer(exec, BUF_FILLED)));
}

static bool run_flat(struct exec *exec)
{
    return exec_clear_used(exec, BUF_FILLED) && flat_pass(exec, list_in_flat) &&
           select_sort(exec) && exec_download(exec);
}

static void add_test_queries(struct range_test *test)
{
    for (const struct sample_query *query = test->queries; query < test->end; query++) {
        range_test_add_list(test, query, query->radius, query->within, 0, 1);
        if (query->within > 1) {
            test->totals[test->batch->used.queries] = query->within;
            range_test_add(test, query, query->radius, query->within - 1, query->within / TILE);
        }
    }
    range_test_add_empty(test, 1);
    range_test_add_empty(test, 0);
}

static bool test_against_scan(struct fixture *fixture, struct error *error)
{
    return range_test_run(fixture, &range_list_op, add_test_queries, error);
}

const struct op range_list_op = {
    .id = OP_RANGE_LIST,
    .name = "radius lists",
    .inputs = IN_POINTS | IN_KEY_RANGES,
    .output = OUT_NEIGHBOURS,
    .reads = READS_LIKE_RESULTS,
    .min_queries = flush_min_queries,
    .parallelism = range_parallelism,
    .scratch = RANGE_SCRATCH,
    .carried = BUFFER_BIT(BUF_FILLED),
    .flushes = true,
    .compile = compile_kernels,
    .run = run,
    .compile_flat = compile_flat,
    .run_flat = run_flat,
    .test = test_against_scan,
    .trial = range_trial,
};
