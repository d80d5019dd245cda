#include "daemon/engine/ops/range.h"

#include <math.h>
#include <sys/param.h>

#include "daemon/engine/ops/select.h"
#include "daemon/engine/residency/chunk_scan.h"

/* A tile whose points are taken one by one takes this many times as long as one that is counted. */
#define POINTWISE_WEIGHT 4

static const struct kit *kit_of(const struct trip *trip)
{
    return &trip->kits[trip->slot->batch.op->id];
}

/* As many teams to a query as it takes to occupy the device. */
static cl_uint spread_for(const struct trip *trip)
{
    const struct resident *resident = trip->resident;
    cl_uint spread = 0;
    while (spread < MIN(resident->shape.height, MAX_SPLIT_BITS) &&
           tristate_resolve(trip->path->spreading,
                            (size_t)trip->queries << (spread + 1) <= resident->width))
        spread++;
    return spread;
}

/* A kernel that makes tours, and its next launch. */
struct tours {
    const struct tool *tool;
    const struct argument *own; /* those that follow TOUR_ARGUMENTS */
    cl_uint spread;
    double read_size;
    struct turns turns;
    cl_mem stopped, stopping;
};

static bool launch(const struct trip *trip, const struct tours *tours)
{
    struct argument all[MAX_ARGUMENTS] = {
        ARGUMENT(trip->order),
        ARGUMENT(tours->spread),
        ARGUMENT(trip->resident->shape.points),
        ARGUMENT(trip->slot->device[SCOPES]),
        ARGUMENT(tours->turns),
        ARGUMENT(tours->stopped),
        ARGUMENT(tours->stopping),
        ARGUMENT(trip->slot->device[TALLY]),
    };
    arguments_append(all, tours->own);
    return trip_launch_search(trip, tours->tool, tours->turns.count, all);
}

/* Launches until none of its turns stops. */
static bool finish_turns(const struct trip *trip, struct tours tours)
{
    struct slot *slot = trip->slot;
    for (unsigned nth = 0;; nth++) {
        tours.stopping = slot->device[nth % 2 == 0 ? STOPPED_TOURS : OTHER_STOPPED_TOURS];
        tours.turns.budget = trip_budget(trip, tours.read_size, tours.turns.count);
        if (!slot_fill(slot, TALLY, 0, sizeof(struct tally), trip->error) ||
            !launch(trip, &tours) || !slot_read_tally(slot, trip->error))
            return false;
        tours.turns.count = slot_tally(slot)->unfinished;
        tours.stopped = tours.stopping;
        if (tours.turns.count == 0)
            return true;
        if (!trip_end_slice(trip))
            return false;
    }
}

/* Each read takes `weight` times as long as one of the walk's. */
static bool make_tours(const struct trip *trip, const struct tool *tool, double weight,
                       const struct argument *own)
{
    const struct tree_shape *shape = &trip->resident->shape;
    struct tours tours = {tool, own, spread_for(trip), .read_size = weight * trip_read_size(trip)};
    cl_uint all = trip->queries << tours.spread;
    struct turns *turns = &tours.turns;

    /* If no team can use up its budget, nothing is awaited. */
    uint32_t most_reads =
        shape->first_leaf + howmany(shape->leaves, 1U << tours.spread) * (TILE + 1);
    if (most_reads <= trip_budget(trip, tours.read_size, all)) {
        *turns = (struct turns){0, all, NO_BUDGET};
        return trip_reserve(trip, tours.read_size * most_reads * all) && launch(trip, &tours);
    }

    bool ok = true;
    for (; ok && turns->first < all; turns->first += turns->count)
        ok = trip_reserve_part(trip, MIN(all - turns->first, trip->slot->tour_capacity),
                               TILE * tours.read_size, &turns->count) &&
             finish_turns(trip, tours);
    return ok;
}

/* That many bytes for each of the batch's queries. */
static bool clear(const struct trip *trip, enum array array, size_t each)
{
    return slot_fill(trip->slot, array, 0, each * trip->slot->batch.used.queries, trip->error);
}

/* ---- Counting ---- */

static bool count_points(struct trip *visit)
{
    return make_tours(visit, &kit_of(visit)->tour, 1, NO_ARGUMENTS);
}

static bool count_pairs(struct trip *visit)
{
    size_t edges = visit->slot->batch.used.results;
    return make_tours(visit, &kit_of(visit)->tour, 1 + log2((double)edges),
                      ARGUMENTS(ARGUMENT(visit->slot->device[EDGES]),
                                LOCAL_MEMORY(edges * scalar_size(visit->resident->shape.type)),
                                LOCAL_MEMORY(edges * sizeof(cl_uint))));
}

/* It is at key 0. */
static void discount_own_point(const struct batch *batch, const struct key_range *key_range)
{
    uint32_t bin = key_range->first_result, end = bin + key_range->results;
    if (batch->op == &range_count_op) {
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
        if (batch->key_ranges[i].excluded_id != NO_ID)
            discount_own_point(batch, &batch->key_ranges[i]);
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
    return make_tours(visit, &kit_of(visit)->census, POINTWISE_WEIGHT,
                      ARGUMENTS(ARGUMENT(arrays[SIEVES]), ARGUMENT(arrays[CENSUS])));
}

/* Each query goes straight down the tree. */
static bool aim(const struct trip *trip)
{
    const struct tours tours = {&kit_of(trip)->aim, ARGUMENTS(ARGUMENT(trip->slot->device[SIEVES])),
                                .turns.count = trip->queries};
    return launch(trip, &tours);
}

/* On a visit, it finds thresholds within that chunk. On a journey, it starts from those and makes a
 * pass for each digit. It leaves the census at zero, and its sieves done. */
static bool sift(struct trip *trip)
{
    bool ok = aim(trip);
    do {
        ok = ok && journey_pass(trip, CALL_SIEVE, take_census) &&
             ranking_narrow(trip, kit_of(trip)) && slot_read_tally(trip->slot, trip->error);
    } while (ok && slot_tally(trip->slot)->unfinished > 0);
    return ok;
}

/* Among chunks, a query's threshold in its own one keeps it out of most others. */
static bool find_thresholds(struct trip *trip)
{
    return clear(trip, CENSUS, RADIX_BINS * sizeof(cl_uint)) &&
           (trip->journey == NULL ||
            (clear(trip, SIEVES, sizeof(struct sieve)) && journey_pass(trip, CALL_HOME, sift))) &&
           sift(trip);
}

/* ---- Listing ---- */

static bool fill(struct trip *visit)
{
    return make_tours(visit, &kit_of(visit)->tour, POINTWISE_WEIGHT,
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
