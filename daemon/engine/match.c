#include "daemon/engine/match.h"

#include <math.h>

#include "daemon/engine/ranking.h"
#include "daemon/engine/shelf.h"

/* Those of the batch's queries that are launched together, and some of their turns. */
struct bouts {
    cl_uint first_query, queries;
    cl_uint first_turn, end_turn;
};

/* For a kernel whose own arguments follow MATCH_ARGUMENTS. */
static bool launch(const struct trip *trip, const struct tool *tool, const struct bouts *bouts,
                   const struct argument *own)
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
        ARGUMENT(bouts->first_query),
        ARGUMENT(bouts->queries),
        ARGUMENT(bouts->first_turn),
        ARGUMENT(bouts->end_turn),
        ARGUMENT(traces),
    };
    arguments_append(all, own);
    return trip_launch(trip, tool, bouts->end_turn - bouts->first_turn, all);
}

/* Scores every segment for every query, with a kernel that then does its step. */
static bool score_all(const struct trip *trip, const struct tool *tool, const struct argument *own)
{
    const struct batch *batch = &trip->slot->batch;
    double each = 0;
    for (uint32_t i = 0; i < batch->used.asks; i++)
        each = fmax(each, (double)batch->asks[i].reach);
    struct bouts bouts = {0, trip->queries, 0, 0};
    cl_uint turns = bouts.queries * trip->shelf->shape.segments;
    for (cl_uint count; bouts.end_turn < turns; bouts.first_turn = bouts.end_turn) {
        if (!trip_reserve_part(trip, turns - bouts.first_turn, fmax(each, SEGMENT), &count))
            return false;
        bouts.end_turn += count;
        if (!launch(trip, tool, &bouts, own))
            return false;
    }
    return true;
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
        ok = score_all(trip, &kit->census,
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
           score_all(trip, &kit->count, ARGUMENTS(ARGUMENT(arrays[CENSUS]))) &&
           trip_launch(trip, &kit->scan, 1,
                       ARGUMENTS(ARGUMENT(arrays[CENSUS]), ARGUMENT(shares))) &&
           score_all(trip, &kit->tour,
                     ARGUMENTS(ARGUMENT(arrays[CENSUS]), ARGUMENT(arrays[OUTBOX]),
                               ARGUMENT(slot->batch.used.results), ARGUMENT(arrays[FILLED]))) &&
           ranking_sort(trip, kit);
}

bool match_run(const struct trip *trip)
{
    return find_thresholds(trip) && list(trip) && trip_bring_results(trip);
}
