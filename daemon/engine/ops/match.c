#include "daemon/engine/ops/match.h"

#include <math.h>

#include "daemon/engine/ops/select.h"
#include "daemon/engine/residency/device_corpus.h"

/* A kernel, whose own arguments follow MATCH_ARGUMENTS, and its next launch. */
struct step {
    const struct tool *tool;
    const struct argument *own;
    cl_uint first_query, queries;
    cl_uint first_turn, end_turn;
    cl_mem prescored;
};

static bool launch(const struct trip *trip, const struct step *step, size_t groups)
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
        ARGUMENT(shelf->shape.blocks),
        ARGUMENT(arrays[INBOX]),
        ARGUMENT(arrays[SCOPES]),
        ARGUMENT(step->first_query),
        ARGUMENT(step->queries),
        ARGUMENT(step->first_turn),
        ARGUMENT(step->end_turn),
        ARGUMENT(step->prescored),
        ARGUMENT(traces),
    };
    arguments_append(all, step->own);
    return trip_launch(trip, step->tool, groups, all);
}

/* For queries whose turns each read up to so many bytes. */
static bool take_turns(const struct trip *trip, struct step step, double each)
{
    cl_uint turns = step.queries * trip->shelf->shape.blocks;
    bool ok = true;
    for (cl_uint count = 0; ok && step.first_turn < turns; step.first_turn += count) {
        ok = trip_reserve_part(trip, turns - step.first_turn, each, &count);
        step.end_turn = step.first_turn + count;
        ok = ok && launch(trip, &step, count);
    }
    return ok;
}

/* For the step's one turn, which reads up to so many bytes. */
static bool prescore(const struct trip *trip, struct step step, double bytes)
{
    struct slot *slot = trip->slot;
    const struct key_range *key_range = &slot->batch.key_ranges[step.first_query];
    cl_uint first = step.first_query > 0 ? key_range[-1].end_item : 0, count = 0;
    double each =
        fmax(bytes / MAX(key_range->end_item - first, 1), POSTING_BLOCK * sizeof(cl_uint));
    step.tool = &trip->shelf->kit.prescore;
    step.own = ARGUMENTS(ARGUMENT(first), ARGUMENT(count), ARGUMENT(slot->device[PRESCORED]));
    step.prescored = NULL;
    bool ok = slot_fill(slot, PRESCORED, 0, POSTING_BLOCK * sizeof(cl_uint), trip->error);
    for (; ok && first < key_range->end_item; first += count)
        ok = trip_reserve_part(trip, key_range->end_item - first, each, &count) &&
             launch(trip, &step, MIN(count, slot->units));
    return ok;
}

/* The same as take_turns(), if one turn would keep a compute unit for more than a slice. */
static bool take_long_turns(const struct trip *trip, const struct step *all, double each)
{
    bool ok = true;
    for (cl_uint query = all->first_query; query < all->first_query + all->queries; query++) {
        for (cl_uint turn = 0; ok && turn < trip->shelf->shape.blocks; turn++) {
            const struct step one = {
                all->tool, all->own, query, 1, turn, turn + 1, trip->slot->device[PRESCORED]};
            ok = prescore(trip, one, each) && launch(trip, &one, 1);
        }
    }
    return ok;
}

/* Scores every block for every query, with a kernel that then does its step. Asks go together
 * while their turns are all long or all short. */
static bool score_all(const struct trip *trip, const struct tool *tool, const struct argument *own)
{
    const struct batch *batch = &trip->slot->batch;
    const struct query_group *ask = batch->groups, *end = ask + batch->used.groups;
    uint64_t longest_short = (uint64_t)trip_slice(trip) / trip->slot->units;
    bool ok = true;
    while (ok && ask < end) {
        struct step step = {tool, own, .first_query = ask->first_query};
        bool is_long = ask->max_key > longest_short;
        double each = POSTING_BLOCK;
        for (; ask < end && (ask->max_key > longest_short) == is_long; ask++)
            each = fmax(each, (double)ask->max_key);
        step.queries = (ask < end ? ask->first_query : batch->used.queries) - step.first_query;
        ok = is_long ? take_long_turns(trip, &step, each) : take_turns(trip, step, each);
    }
    return ok;
}

/* The passes are known beforehand, so the host never waits for one. */
static bool find_thresholds(const struct trip *trip)
{
    const struct kit *kit = &trip->shelf->kit;
    struct slot *slot = trip->slot;
    const cl_mem *arrays = slot->device;
    uint32_t highest = 0;
    for (uint32_t i = 0; i < trip->queries; i++)
        highest = MAX(highest, SCORE_OF((uint32_t)slot->batch.key_ranges[i].first_key));
    bool ok = slot_fill(slot, CENSUS, 0, (size_t)trip->queries * RADIX_BINS * sizeof(cl_uint),
                        trip->error) &&
              trip_launch(trip, &kit->aim, trip->queries,
                          ARGUMENTS(ARGUMENT(arrays[SCOPES]), ARGUMENT(trip->queries),
                                    ARGUMENT(arrays[SIEVES])));
    for (unsigned pass = 0; ok && pass < match_select_passes(highest); pass++)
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
    cl_uint shares = 2 * trip->queries * trip->shelf->shape.blocks + 1;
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
