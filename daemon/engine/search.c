#include "daemon/engine/search.h"

#include <stdlib.h>

#include "daemon/engine/ops/histogram.h"
#include "daemon/engine/ops/knn.h"
#include "daemon/engine/ops/match.h"
#include "daemon/engine/ops/query_sort.h"
#include "daemon/engine/ops/range.h"

static bool answer(struct trip *trip)
{
    enum errand errand = trip->slot->batch.errand;
    /* A walk writes its traces afresh. The others add to them. */
    if (trip->path->traced && errand != ERRAND_WALK && !slot_clear_traces(trip->slot, trip->error))
        return false;
    switch (errand) {
    case ERRAND_WALK:
        return walk_run(trip);
    case ERRAND_SELECT:
        return tour_select(trip);
    case ERRAND_COUNT:
        return tour_count(trip);
    case ERRAND_LIST:
        return tour_list(trip);
    case ERRAND_PAIRS:
        return tour_pairs(trip);
    case ERRAND_CHART:
        return chart_run(trip);
    case ERRAND_MATCH:
        return match_run(trip);
    }
    abort();
}

static bool make_trip(struct trip trip)
{
    trip.slot->work = 0;
    bool ok = slot_upload(trip.slot, trip.error) && route_batch(&trip) && answer(&trip);
    if (!ok)
        clFinish(trip.slot->queue); /* the steps that did start still use the batch and the index */
    return ok;
}

bool search_batch(struct slot *slot, const struct resident *resident, const struct path *path,
                  struct run *run, struct error *error)
{
    return make_trip((struct trip){
        .slot = slot, .resident = resident, .path = path, .run = run, .error = error});
}

bool search_shelf(struct slot *slot, const struct shelf *shelf, const struct path *path,
                  struct run *run, struct error *error)
{
    return make_trip(
        (struct trip){.slot = slot, .shelf = shelf, .path = path, .run = run, .error = error});
}

bool search_chunks(struct journey *journey, struct run *run, struct error *error)
{
    struct trip trip;
    bool ok = journey_begin(journey, &trip, run, error) && answer(&trip);
    journey_end(journey, ok);
    return ok;
}

bool search_on_device(struct slot *slot, const struct resident *resident, const struct path *path,
                      struct error *error)
{
    struct trip trip = {
        .slot = slot, .resident = resident, .path = path, .run = &(struct run){0}, .error = error};
    slot->work = 0;
    return route_batch(&trip) && walk_on_device(&trip);
}
