#include "daemon/engine/ops/select.h"

/* A narrow work-group sorts up to this many results. */
#define SHORT_ROW 512U

enum sort_build {
    SHORT_SORT,
    LONG_SORT,
};

bool select_compile_narrow(const struct compilation *compilation)
{
    return compile(compilation, &select_narrow_source, compilation->tuning->elementwise, "-DF64=%d",
                   compiles_f64(compilation));
}

bool select_compile_sort(const struct compilation *compilation)
{
    const struct tuning *tuning = compilation->tuning;
    bool f64 = compiles_f64(compilation);
    return compile(compilation, &sort_source, tuning->short_sort, "-DF64=%d", f64) &&
           compile(compilation, &sort_source, tuning->long_sort, "-DF64=%d", f64);
}

bool select_narrow(const struct exec *exec)
{
    cl_uint queries = exec->slot->batch.used.queries;
    return exec_clear(exec, BUF_COUNTERS, sizeof(struct round_counters)) &&
           exec_launch(exec, queries,
                       CALL(select_narrow, .key_ranges = exec_buffer(exec, BUF_KEY_RANGES),
                            .query_count = queries, .selections = exec_buffer(exec, BUF_SELECTIONS),
                            .radix_counts = exec_buffer(exec, BUF_RADIX_COUNTS),
                            .counters = exec_buffer(exec, BUF_COUNTERS)));
}

/* The bytes that the bitonic network reads for a row of so many results, or that pad it. */
static double sorting_size(uint32_t results)
{
    if (results > MAX_K)
        return (double)results * sizeof(cl_uint);
    unsigned stages = 32 - (unsigned)__builtin_clz(results | 1);
    return (results + 1.0) * stages * (stages + 1) / 2 * 2 * sizeof(cl_uint);
}

static bool sort_rows(const struct exec *exec, enum sort_build build, cl_uint fewest, cl_uint most)
{
    const struct batch *batch = &exec->slot->batch;
    bool ok = true;
    for (cl_uint first = 0, end = 0; ok && first < batch->used.queries; first = end) {
        double bytes = 0, slice = exec_slice(exec);
        for (uint32_t rows = 0, units = exec_units(exec);
             end < batch->used.queries && (bytes < slice || rows < units); end++) {
            uint32_t results = batch->key_ranges[end].results;
            if (results >= fewest && results <= most) {
                bytes += sorting_size(results);
                rows++;
            }
        }
        ok =
            bytes == 0 ||
            (exec_reserve(exec, bytes) &&
             exec_launch(
                 exec, end - first,
                 CALL_BUILD(build, sort_rows, .key_ranges = exec_buffer(exec, BUF_KEY_RANGES),
                            .first_row = first, .end_row = end,
                            .filled = exec_buffer(exec, BUF_FILLED), .fewest = fewest, .most = most,
                            .most_sorted = MAX_K, .output = exec_buffer(exec, BUF_OUTPUT),
                            .result_count = batch->used.results)));
    }
    return ok;
}

bool select_sort(const struct exec *exec)
{
    return sort_rows(exec, SHORT_SORT, 0, SHORT_ROW) &&
           sort_rows(exec, LONG_SORT, SHORT_ROW + 1, UINT32_MAX);
}
