#include "daemon/engine/tour.h"

#include <sys/param.h>

#include "daemon/engine/journey.h"
#include "daemon/engine/ranking.h"

static const struct kit *kit_of(const struct trip *trip)
{
    return &trip->kits[trip->slot->batch.errand];
}

/* As many teams to a query as it takes to occupy the device. */
static cl_uint spread_for(const struct trip *trip)
{
    const struct resident *resident = trip->resident;
    cl_uint spread = 0;
    while (spread < MIN(resident->shape.height, MAX_SPREAD) &&
           chosen(trip->path->spreading, (size_t)trip->queries << (spread + 1) <= resident->width))
        spread++;
    return spread;
}

/* For a kernel whose own arguments follow TOUR_ARGUMENTS. */
static bool launch(const struct trip *trip, const struct tool *tool, cl_uint spread,
                   const struct argument *own)
{
    struct argument all[MAX_ARGUMENTS] = {
        ARGUMENT(trip->order),
        ARGUMENT(spread),
        ARGUMENT(trip->resident->shape.points),
        ARGUMENT(trip->slot->device[SCOPES]),
    };
    arguments_append(all, own);
    return trip_launch_search(trip, tool, (size_t)trip->queries << spread, all);
}

/* That many bytes for each of the batch's queries. */
static bool clear(const struct trip *trip, enum array array, size_t each)
{
    return slot_fill(trip->slot, array, 0, each * trip->slot->batch.used.queries, trip->error);
}

/* ---- Counting ---- */

static bool count_points(struct trip *visit)
{
    return launch(visit, &kit_of(visit)->tour, spread_for(visit), NO_ARGUMENTS);
}

static bool count_pairs(struct trip *visit)
{
    size_t edges = visit->slot->batch.used.results;
    return launch(visit, &kit_of(visit)->tour, spread_for(visit),
                  ARGUMENTS(ARGUMENT(visit->slot->device[EDGES]),
                            LOCAL_MEMORY(edges * scalar_size(visit->resident->shape.type)),
                            LOCAL_MEMORY(edges * sizeof(cl_uint))));
}

/* It is at key 0. */
static void discount_own_point(const struct batch *batch, const struct scope *scope)
{
    uint32_t bin = scope->first_result, end = bin + scope->results;
    if (batch->errand == ERRAND_COUNT) {
        batch->counts[bin]--;
        return;
    }
    while (bin < end && batch->edges[bin] == 0)
        bin++;
    if (bin < end)
        batch->totals[bin]--;
}

static bool count(struct trip *trip, bool (*step)(struct trip *visit))
{
    struct slot *slot = trip->slot;
    enum scalar type = trip->resident->shape.type;
    if (!slot_clear_results(slot, type, trip->error) || !journey_pass(trip, CALL_SCOPE, step) ||
        !trip_bring_results(trip))
        return false;
    const struct batch *batch = &slot->batch;
    for (uint32_t i = 0; i < batch->used.queries; i++) {
        if (batch->scopes[i].own != NO_ID)
            discount_own_point(batch, &batch->scopes[i]);
    }
    return true;
}

bool tour_count(struct trip *trip)
{
    return count(trip, count_points);
}

bool tour_pairs(struct trip *trip)
{
    return count(trip, count_pairs);
}

/* ---- Selecting ---- */

static bool take_census(struct trip *visit)
{
    const cl_mem *arrays = visit->slot->device;
    return launch(visit, &kit_of(visit)->census, spread_for(visit),
                  ARGUMENTS(ARGUMENT(arrays[SIEVES]), ARGUMENT(arrays[CENSUS])));
}

static bool narrow(const struct trip *trip)
{
    struct slot *slot = trip->slot;
    return ranking_narrow(trip, kit_of(trip)) &&
           slot_fetch(slot, TALLY, sizeof(struct tally), trip->error) &&
           slot_wait(slot, trip->error);
}

/* On a visit, it finds thresholds within that chunk. On a journey, it starts from those and makes a
 * pass for each digit. It leaves the census at zero, and its sieves done. */
static bool sift(struct trip *trip)
{
    const struct tally *tally = trip->slot->host[TALLY];
    bool ok = launch(trip, &kit_of(trip)->aim, 0, ARGUMENTS(ARGUMENT(trip->slot->device[SIEVES])));
    do {
        ok = ok && journey_pass(trip, CALL_SIEVE, take_census) && narrow(trip);
    } while (ok && tally->unfinished > 0);
    return ok;
}

/* Among chunks, a query's threshold in its own one keeps it out of most others. */
static bool find_thresholds(struct trip *trip)
{
    return clear(trip, CENSUS, CENSUS_BINS * sizeof(cl_uint)) &&
           (trip->journey == NULL ||
            (clear(trip, SIEVES, sizeof(struct sieve)) && journey_pass(trip, CALL_HOME, sift))) &&
           sift(trip);
}

/* ---- Listing ---- */

static bool fill(struct trip *visit)
{
    return launch(visit, &kit_of(visit)->tour, spread_for(visit),
                  ARGUMENTS(ARGUMENT(visit->slot->device[FILLED])));
}

bool tour_list(struct trip *trip)
{
    return clear(trip, FILLED, sizeof(cl_uint)) && journey_pass(trip, CALL_SCOPE, fill) &&
           ranking_sort(trip, kit_of(trip)) && trip_bring_results(trip);
}

bool tour_select(struct trip *trip)
{
    return find_thresholds(trip) && tour_list(trip);
}
