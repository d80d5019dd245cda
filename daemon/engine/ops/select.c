#include "daemon/engine/ops/select.h"

/* A narrow work-group sorts up to this many results. */
#define SHORT_ROW 512U

bool ranking_narrow(const struct exec *exec, const struct kit *kit)
{
    const cl_mem *arrays = exec->slot->device;
    cl_uint queries = exec->slot->batch.used.queries;
    return slot_fill(exec->slot, BUF_COUNTERS, 0, sizeof(struct round_counters), exec->error) &&
           exec_launch(exec, &kit->narrow, queries,
                       ARGUMENTS(ARGUMENT(arrays[BUF_KEY_RANGES]), ARGUMENT(queries),
                                 ARGUMENT(arrays[BUF_SELECTIONS]),
                                 ARGUMENT(arrays[BUF_RADIX_COUNTS]),
                                 ARGUMENT(arrays[BUF_COUNTERS])));
}

/* The bytes that the bitonic network reads for a row of so many results. */
static double sorting_size(uint32_t results)
{
    unsigned stages = 32 - (unsigned)__builtin_clz(results | 1);
    return (results + 1.0) * stages * (stages + 1) / 2 * 2 * sizeof(cl_uint);
}

static bool sort_rows(const struct exec *exec, const struct tool *tool, cl_uint fewest,
                      cl_uint most)
{
    const struct batch *batch = &exec->slot->batch;
    const cl_mem *arrays = exec->slot->device;
    bool ok = true;
    for (cl_uint first = 0, end = 0; ok && first < batch->used.queries; first = end) {
        double bytes = 0, slice = exec_slice(exec);
        for (uint32_t rows = 0;
             end < batch->used.queries && (bytes < slice || rows < exec->slot->units); end++) {
            uint32_t results = batch->key_ranges[end].results;
            if (results >= fewest && results <= most) {
                bytes += sorting_size(results);
                rows++;
            }
        }
        ok =
            bytes == 0 ||
            (exec_reserve(exec, bytes) &&
             exec_launch(exec, tool, end - first,
                         ARGUMENTS(ARGUMENT(arrays[BUF_KEY_RANGES]), ARGUMENT(first), ARGUMENT(end),
                                   ARGUMENT(arrays[BUF_FILLED]), ARGUMENT(fewest), ARGUMENT(most),
                                   ARGUMENT(arrays[BUF_OUTPUT]), ARGUMENT(batch->used.results))));
    }
    return ok;
}

bool ranking_sort(const struct exec *exec, const struct kit *kit)
{
    return sort_rows(exec, &kit->short_sort, 0, SHORT_ROW) &&
           sort_rows(exec, &kit->long_sort, SHORT_ROW + 1, UINT32_MAX);
}
