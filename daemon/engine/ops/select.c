#include "daemon/engine/ops/select.h"

/* A narrow work-group sorts up to this many results. */
#define SHORT_ROW 512U

bool ranking_narrow(const struct trip *trip, const struct kit *kit)
{
    const cl_mem *arrays = trip->slot->device;
    cl_uint queries = trip->slot->batch.used.queries;
    return slot_fill(trip->slot, TALLY, 0, sizeof(struct tally), trip->error) &&
           trip_launch(trip, &kit->narrow, queries,
                       ARGUMENTS(ARGUMENT(arrays[SCOPES]), ARGUMENT(queries),
                                 ARGUMENT(arrays[SIEVES]), ARGUMENT(arrays[CENSUS]),
                                 ARGUMENT(arrays[TALLY])));
}

/* The bytes that the bitonic network reads for a row of so many results. */
static double sorting_size(uint32_t results)
{
    unsigned stages = 32 - (unsigned)__builtin_clz(results | 1);
    return (results + 1.0) * stages * (stages + 1) / 2 * 2 * sizeof(cl_uint);
}

static bool sort_rows(const struct trip *trip, const struct tool *tool, cl_uint fewest,
                      cl_uint most)
{
    const struct batch *batch = &trip->slot->batch;
    const cl_mem *arrays = trip->slot->device;
    bool ok = true;
    for (cl_uint first = 0, end = 0; ok && first < batch->used.queries; first = end) {
        double bytes = 0, slice = trip_slice(trip);
        for (uint32_t rows = 0;
             end < batch->used.queries && (bytes < slice || rows < trip->slot->units); end++) {
            uint32_t results = batch->key_ranges[end].results;
            if (results >= fewest && results <= most) {
                bytes += sorting_size(results);
                rows++;
            }
        }
        ok = bytes == 0 ||
             (trip_reserve(trip, bytes) &&
              trip_launch(trip, tool, end - first,
                          ARGUMENTS(ARGUMENT(arrays[SCOPES]), ARGUMENT(first), ARGUMENT(end),
                                    ARGUMENT(arrays[FILLED]), ARGUMENT(fewest), ARGUMENT(most),
                                    ARGUMENT(arrays[OUTBOX]), ARGUMENT(batch->used.results))));
    }
    return ok;
}

bool ranking_sort(const struct trip *trip, const struct kit *kit)
{
    return sort_rows(trip, &kit->short_sort, 0, SHORT_ROW) &&
           sort_rows(trip, &kit->long_sort, SHORT_ROW + 1, UINT32_MAX);
}
