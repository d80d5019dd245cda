#include "daemon/engine/search.h"

#include <sys/param.h>

#include "daemon/engine/budget.h"
#include "daemon/engine/flush.h"
#include "daemon/engine/route.h"
#include "daemon/engine/tour.h"

static bool walk(const struct trip *trip, cl_uint budget)
{
    struct slot *slot = trip->slot;
    cl_mem order;
    bool was_zero = slot->header_is_zero;
    slot->header_is_zero = false;
    return (was_zero || slot_fill(slot, OUTBOX, 0, sizeof(struct batch_header), trip->error)) &&
           route_batch(trip, &order) &&
           trip_launch_depths(
               trip, trip->resident->toolkit.walks, slot->batch.used.queries,
               ARGUMENTS(ARGUMENT(order), ARGUMENT(budget), ARGUMENT(slot->device[UNFINISHED])));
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
    return budget_for(&costs, &resident->shape, &resident->effort, &trip->slot->batch.used);
}

static bool search(const struct trip *trip, bool download)
{
    struct slot *slot = trip->slot;
    struct error *error = trip->error;
    enum scalar type = trip->resident->shape.type;
    uint32_t budget = choose_budget(trip);

    /* The walk is likely to finish a batch that has a real budget, and then one copy does. */
    bool hopeful = download && budget != ONE_LEAF;
    if (!walk(trip, budget) ||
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

bool search_batch(const struct trip *trip)
{
    bool walked = trip->slot->batch.errand == ERRAND_WALK;
    if (slot_upload(trip->slot, trip->error) && (walked ? search(trip, true) : tour_run(trip)))
        return true;
    clFinish(trip->slot->queue); /* the steps that did start still use the batch and the index */
    return false;
}

bool search_on_device(const struct trip *trip)
{
    return search(trip, false);
}
