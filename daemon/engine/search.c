#include "daemon/engine/search.h"

#include <stdlib.h>

#include "daemon/engine/ops/histogram.h"
#include "daemon/engine/ops/knn.h"
#include "daemon/engine/ops/match.h"
#include "daemon/engine/ops/query_sort.h"
#include "daemon/engine/ops/range.h"

static bool answer(struct trip *trip)
{
    const struct op *op = trip->slot->batch.op;
    /* A walk writes its traces afresh. The others add to them. */
    if (trip->path->traced && op != &knn_op && !slot_clear_traces(trip->slot, trip->error))
        return false;
    switch (op->id) {
    case OP_KNN:
        return walk_run(trip);
    case OP_KNN_SELECT:
        return tour_select(trip);
    case OP_RANGE_COUNT:
        return tour_count(trip);
    case OP_RANGE_LIST:
        return tour_list(trip);
    case OP_PAIR_COUNT:
        return tour_pairs(trip);
    case OP_HISTOGRAM:
        return chart_run(trip);
    case OP_MATCH:
        return match_run(trip);
    case OP_COUNT:
        break;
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

bool search_batch(struct slot *slot, const struct resident *resident, const struct strategy *path,
                  struct batch_run *run, struct error *error)
{
    return make_trip((struct trip){
        .slot = slot, .resident = resident, .path = path, .run = run, .error = error});
}

bool search_shelf(struct slot *slot, const struct shelf *shelf, const struct strategy *path,
                  struct batch_run *run, struct error *error)
{
    return make_trip(
        (struct trip){.slot = slot, .shelf = shelf, .path = path, .run = run, .error = error});
}

bool search_chunks(struct journey *journey, struct batch_run *run, struct error *error)
{
    struct trip trip;
    bool ok = journey_begin(journey, &trip, run, error) && answer(&trip);
    journey_end(journey, ok);
    return ok;
}

bool search_on_device(struct slot *slot, const struct resident *resident,
                      const struct strategy *path, struct error *error)
{
    struct trip trip = {.slot = slot,
                        .resident = resident,
                        .path = path,
                        .run = &(struct batch_run){0},
                        .error = error};
    slot->work = 0;
    return route_batch(&trip) && walk_on_device(&trip);
}
