#include "daemon/engine/ranking.h"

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

static bool sort_rows(const struct trip *trip, const struct tool *tool, cl_uint fewest,
                      cl_uint most)
{
    const struct batch *batch = &trip->slot->batch;
    const cl_mem *arrays = trip->slot->device;
    bool any = false;
    for (uint32_t i = 0; !any && i < batch->used.queries; i++)
        any = batch->scopes[i].results >= fewest && batch->scopes[i].results <= most;
    return !any || trip_launch(trip, tool, batch->used.queries,
                               ARGUMENTS(ARGUMENT(arrays[SCOPES]), ARGUMENT(batch->used.queries),
                                         ARGUMENT(arrays[FILLED]), ARGUMENT(fewest), ARGUMENT(most),
                                         ARGUMENT(arrays[OUTBOX]), ARGUMENT(batch->used.results)));
}

bool ranking_sort(const struct trip *trip, const struct kit *kit)
{
    return sort_rows(trip, &kit->short_sort, 0, SHORT_ROW) &&
           sort_rows(trip, &kit->long_sort, SHORT_ROW + 1, UINT32_MAX);
}
