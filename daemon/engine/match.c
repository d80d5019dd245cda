#include "daemon/engine/match.h"

#include "daemon/engine/ranking.h"
#include "daemon/engine/shelf.h"

/* For a kernel whose own arguments follow MATCH_ARGUMENTS. */
static bool launch(const struct trip *trip, const struct tool *tool, const struct argument *own)
{
    const struct shelf *shelf = trip->shelf;
    const cl_mem *arrays = trip->slot->device;
    cl_mem traces = trip->path->traced ? arrays[TRACES] : NULL;
    struct argument all[MAX_ARGUMENTS] = {
        ARGUMENT(shelf->parts[CORPUS_DIRECTORY]),
        ARGUMENT(shelf->parts[CORPUS_VALUES]),
        ARGUMENT(shelf->parts[CORPUS_STARTS]),
        ARGUMENT(shelf->parts[CORPUS_POSTINGS]),
        ARGUMENT(shelf->parts[CORPUS_PRIORS]),
        ARGUMENT(shelf->shape.genre.columns),
        ARGUMENT(shelf->shape.rows),
        ARGUMENT(shelf->shape.segments),
        ARGUMENT(arrays[INBOX]),
        ARGUMENT(arrays[SCOPES]),
        ARGUMENT(trip->queries),
        ARGUMENT(traces),
    };
    arguments_append(all, own);
    return trip_launch(trip, tool, (size_t)trip->queries * shelf->shape.segments, all);
}

/* The passes are known beforehand, so the host never waits for one. */
static bool find_thresholds(const struct trip *trip)
{
    const struct kit *kit = &trip->shelf->kit;
    struct slot *slot = trip->slot;
    const cl_mem *arrays = slot->device;
    uint32_t highest = 0;
    for (uint32_t i = 0; i < trip->queries; i++)
        highest = MAX(highest, SCORE_OF((uint32_t)slot->batch.scopes[i].first_key));
    bool ok = slot_fill(slot, CENSUS, 0, (size_t)trip->queries * CENSUS_BINS * sizeof(cl_uint),
                        trip->error) &&
              trip_launch(trip, &kit->aim, trip->queries,
                          ARGUMENTS(ARGUMENT(arrays[SCOPES]), ARGUMENT(trip->queries),
                                    ARGUMENT(arrays[SIEVES])));
    for (unsigned pass = 0; ok && pass < match_censuses(highest); pass++)
        ok = launch(trip, &kit->census,
                    ARGUMENTS(ARGUMENT(arrays[SIEVES]), ARGUMENT(arrays[CENSUS]))) &&
             ranking_narrow(trip, kit);
    return ok;
}

/* The shares go where the census was. */
static bool list(const struct trip *trip)
{
    const struct kit *kit = &trip->shelf->kit;
    struct slot *slot = trip->slot;
    const cl_mem *arrays = slot->device;
    cl_uint shares = 2 * trip->queries * trip->shelf->shape.segments + 1;
    return slot_fill(slot, CENSUS, 0, shares * sizeof(cl_uint), trip->error) &&
           launch(trip, &kit->count, ARGUMENTS(ARGUMENT(arrays[CENSUS]))) &&
           trip_launch(trip, &kit->scan, 1,
                       ARGUMENTS(ARGUMENT(arrays[CENSUS]), ARGUMENT(shares))) &&
           launch(trip, &kit->tour,
                  ARGUMENTS(ARGUMENT(arrays[CENSUS]), ARGUMENT(arrays[OUTBOX]),
                            ARGUMENT(slot->batch.used.results), ARGUMENT(arrays[FILLED]))) &&
           ranking_sort(trip, kit);
}

bool match_run(const struct trip *trip)
{
    return find_thresholds(trip) && list(trip) && trip_bring_results(trip);
}
