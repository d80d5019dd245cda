#include "daemon/engine/search.h"

#include <sys/param.h>

#include "daemon/engine/budget.h"
#include "daemon/engine/chart.h"
#include "daemon/engine/flush.h"
#include "daemon/engine/route.h"
#include "daemon/engine/tour.h"

static bool walk(const struct trip *trip, cl_uint budget, cl_uint resumed)
{
    struct slot *slot = trip->slot;
    bool was_zero = slot->header_is_zero;
    slot->header_is_zero = false;
    return (was_zero || slot_fill(slot, OUTBOX, 0, sizeof(struct batch_header), trip->error)) &&
           trip_launch_depths(trip, trip->resident->toolkit.walks, trip->queries,
                              ARGUMENTS(ARGUMENT(trip->order), ARGUMENT(budget),
                                        ARGUMENT(slot->device[UNFINISHED]), ARGUMENT(resumed)));
}

static uint32_t choose_budget(const struct trip *trip)
{
    const struct resident *resident = trip->resident;
    if (resident->toolkit.filter_kind == FILTER_NONE || trip->path->flushing == CHOICE_NEVER)
        return NO_BUDGET;
    if (trip->path->flushing == CHOICE_ALWAYS)
        return MAX(ONE_LEAF, trip->path->least_budget);
    struct costs costs = resident->toolkit.tuning->costs;
    if (resident->toolkit.filter_kind == FILTER_HALVES)
        costs.pair = costs.half_pair;
    const struct batch_size *all = &trip->slot->batch.used;
    const struct batch_size share = {
        .queries = trip->queries,
        .results = (uint32_t)((uint64_t)all->results * trip->queries / all->queries),
    };
    return budget_for(&costs, &resident->shape, &resident->effort, &share);
}

static bool search(const struct trip *trip, bool resumed, bool download)
{
    struct slot *slot = trip->slot;
    struct error *error = trip->error;
    enum scalar type = trip->resident->shape.type;
    uint32_t budget = choose_budget(trip);

    /* The walk is likely to finish a batch that has a real budget, and then one copy does. */
    bool hopeful = download && budget != ONE_LEAF;
    if (!walk(trip, budget, resumed) ||
        !(hopeful ? slot_download(slot, type, error)
                  : slot_fetch(slot, OUTBOX, sizeof(struct batch_header), error)) ||
        !slot_wait(slot, error))
        return false;
    uint32_t unfinished = ((const struct batch_header *)slot->host[OUTBOX])->unfinished;
    slot->header_is_zero = unfinished == 0;
    if (unfinished == 0 && (hopeful || !download))
        return true;
    return flush_run(trip, unfinished) && (!download || slot_download(slot, type, error)) &&
           slot_wait(slot, error);
}

static bool start_at_home(struct trip *visit)
{
    return search(visit, false, false);
}

static bool resume_abroad(struct trip *visit)
{
    return search(visit, true, false);
}

/* A query's own chunk gives it a bound, which keeps it out of most others. */
static bool walk_chunks(struct trip *trip)
{
    return journey_pass(trip, CALL_HOME, start_at_home) &&
           journey_pass(trip, CALL_BOUND, resume_abroad) &&
           slot_download(trip->slot, trip->resident->shape.type, trip->error) &&
           slot_wait(trip->slot, trip->error);
}

static bool answer(struct trip *trip)
{
    const struct batch *batch = &trip->slot->batch;
    if (batch->errand == ERRAND_WALK)
        return trip->journey != NULL ? walk_chunks(trip) : search(trip, false, true);
    if (trip->path->traced && !slot_clear_traces(trip->slot, trip->error))
        return false;
    return batch->errand == ERRAND_CHART ? chart_run(trip) : tour_run(trip);
}

bool search_batch(struct slot *slot, const struct resident *resident, const struct path *path,
                  struct error *error)
{
    struct trip trip = {.slot = slot, .resident = resident, .path = path, .error = error};
    bool ok = slot_upload(slot, error) && route_batch(&trip) && answer(&trip);
    if (!ok)
        clFinish(slot->queue); /* the steps that did start still use the batch and the index */
    return ok;
}

bool search_chunks(struct journey *journey, struct error *error)
{
    struct trip trip;
    bool ok = journey_begin(journey, &trip, error) && answer(&trip);
    journey_end(journey, ok);
    return ok;
}

bool search_on_device(struct slot *slot, const struct resident *resident, const struct path *path,
                      struct error *error)
{
    struct trip trip = {.slot = slot, .resident = resident, .path = path, .error = error};
    return route_batch(&trip) && search(&trip, false, false);
}
