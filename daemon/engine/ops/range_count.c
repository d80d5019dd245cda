/* OP_RANGE_COUNT: how many points are in each query's key range, which is a ball. */
#include "daemon/engine/ops/flat.h"
#include "daemon/engine/ops/flush.h"
#include "daemon/engine/ops/range.h"
#include "daemon/engine/selftest/range_test.h"

static bool compile_kernels(const struct compilation *compilation)
{
    return range_compile(compilation, &range_count_source);
}

static bool count_points(struct exec *exec)
{
    return range_traverse(exec, BUF_KEY_RANGES, 1, CALL(range_count, .range = {.count = 0}));
}

static bool run(struct exec *exec)
{
    if (!exec_clear_results(exec) || !chunk_scan_pass(exec, CHUNK_IN_KEY_RANGE, count_points) ||
        !exec_download(exec))
        return false;
    /* A query's own point is at key 0, so the kernel has counted it. */
    const struct batch *batch = &exec->slot->batch;
    for (uint32_t i = 0; batch->has_self_join && i < batch->used.queries; i++) {
        if (batch->key_ranges[i].excluded_id != NO_ID)
            batch->counts[batch->key_ranges[i].first_result]--;
    }
    return true;
}

static bool count_in_flat(struct exec *exec)
{
    return flat_scan_ranges(exec, CALL(flat_count, .flat = {0}));
}

static bool run_flat(struct exec *exec)
{
    return exec_clear_results(exec) && flat_pass(exec, count_in_flat) && exec_download(exec);
}

static void add_test_queries(struct range_test *test)
{
    for (const struct sample_query *query = test->queries; query < test->end; query++) {
        test->lengths[test->batch->used.queries] = query->within;
        range_test_add(test, query, query->radius, 1, 0);
    }
    range_test_add_empty(test, 1);
}

static bool test_against_scan(struct fixture *fixture, struct error *error)
{
    return range_test_run(fixture, &range_count_op, add_test_queries, error);
}

const struct op range_count_op = {
    .id = OP_RANGE_COUNT,
    .name = "radius counts",
    .inputs = IN_POINTS | IN_KEY_RANGES,
    .output = OUT_COUNTS,
    .reads = READS_UNKNOWN,
    .min_queries = flush_min_queries,
    .parallelism = range_parallelism,
    .scratch = RANGE_SCRATCH,
    .flushes = true,
    .compile = compile_kernels,
    .run = run,
    .compile_flat = flat_compile_ranges,
    .run_flat = run_flat,
    .test = test_against_scan,
    .trial = range_trial,
};
