/* OP_KNN_SELECT: the first k points in each query's key range, for k above MAX_KNN_K. A radix
 * select cuts the range down to k points, which are then listed. */
#include <assert.h>
#include <math.h>

#include "daemon/engine/ops/flat.h"
#include "daemon/engine/ops/range.h"
#include "daemon/engine/ops/select.h"
#include "daemon/engine/selftest/range_test.h"

static bool compile_kernels(const struct compilation *compilation)
{
    return range_list_op.compile(compilation) && select_compile_narrow(compilation) &&
           compile_for_tree(compilation, &select_tree_source, compilation->tuning->range, "");
}

static bool count_by_radix(struct exec *exec)
{
    return range_traverse(
        exec, BUF_SELECTIONS, POINTWISE_WEIGHT,
        CALL(select_histogram, .radix_counts = exec_buffer(exec, BUF_RADIX_COUNTS)));
}

/* In a step on a chunk, this selects within that chunk. Over all chunks, it starts from those
 * bounds and makes a pass for each digit. It leaves the radix counts at zero, and its selections
 * done. */
static bool narrow_ranges(struct exec *exec)
{
    bool ok =
        range_launch_once(exec, CALL(select_init, .selections = exec_buffer(exec, BUF_SELECTIONS)));
    do {
        ok = ok && chunk_scan_pass(exec, CHUNK_IN_SELECTION, count_by_radix) &&
             select_narrow(exec) && exec_read_counters(exec) != NULL;
    } while (ok && slot_counters(exec->slot)->unfinished > 0);
    return ok;
}

static bool run(struct exec *exec)
{
    /* The buffers of a selection are sized by the batch's results. */
    assert(most_selections(&exec->slot->batch.used) == exec->queries);
    /* Among chunks, a query's bound in its nearest one keeps it out of most others. */
    return exec_clear_used(exec, BUF_RADIX_COUNTS) &&
           (exec->scan == NULL || (exec_clear_used(exec, BUF_SELECTIONS) &&
                                   chunk_scan_pass(exec, CHUNK_NEAREST, narrow_ranges))) &&
           narrow_ranges(exec) && range_list_op.run(exec);
}

/* A selection may read its tiles in this many passes. */
#define PASSES 8

static void add_test_queries(struct range_test *test)
{
    for (const struct sample_query *query = test->queries; query < test->end; query++) {
        if (query->k <= MAX_KNN_K)
            continue;
        range_test_add_list(test, query, INFINITY, query->k, 0, PASSES);
        range_test_add_list(test, query, query->radius, query->k + 9, 0, PASSES);
        range_test_add_list(test, query, query->radius, query->k, query->k / 2, PASSES);
    }
    range_test_add_empty(test, MAX_KNN_K + 1);
}

static bool test_against_scan(struct fixture *fixture, struct error *error)
{
    return range_test_run(fixture, &knn_select_op, add_test_queries, error);
}

const struct op knn_select_op = {
    .id = OP_KNN_SELECT,
    .name = "large k and long lists",
    .inputs = IN_POINTS | IN_KEY_RANGES,
    .output = OUT_NEIGHBOURS,
    .reads = READS_LIKE_RESULTS,
    .parallelism = range_parallelism,
    .scratch = RANGE_SCRATCH,
    .carried = BUFFER_BIT(BUF_KEY_RANGES) | BUFFER_BIT(BUF_NEAREST_CHUNKS) |
               BUFFER_BIT(BUF_SELECTIONS) | BUFFER_BIT(BUF_RADIX_COUNTS) | BUFFER_BIT(BUF_FILLED),
    .flushes = true,
    .compile = compile_kernels,
    .run = run,
    .compile_flat = flat_compile_nearest,
    .run_flat = flat_run_nearest,
    .test = test_against_scan,
    .trial = range_trial,
};
