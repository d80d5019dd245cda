#include "daemon/engine/search.h"

#include <sys/param.h>

#include "daemon/engine/budget.h"
#include "daemon/engine/flush.h"

static bool rotate(const struct trip *trip)
{
    const struct resident *resident = trip->resident;
    const struct slot *slot = trip->slot;
    return trip_launch(
        trip, &resident->toolkit.rotate, slot->batch.used.queries,
        ARGUMENTS(ARGUMENT(resident->parts[TREE_BASIS]), ARGUMENT(resident->shape.dimensions),
                  ARGUMENT(resident->shape.axes), ARGUMENT(slot->device[INBOX]),
                  ARGUMENT(slot->batch.used.queries), ARGUMENT(slot->device[PLACES])));
}

/* Leaves the queries' order of work in ORDER. */
static bool route(const struct trip *trip)
{
    const struct resident *resident = trip->resident;
    const struct tree_shape *shape = &resident->shape;
    const struct toolkit *toolkit = &resident->toolkit;
    const cl_mem *arrays = trip->slot->device;

    cl_uint queries = trip->slot->batch.used.queries;
    cl_uint levels = MIN(shape->split_levels, toolkit->tuning->route_levels);
    cl_uint bins = 1U << levels, stride = shape->axes + shape->rotated;
    return slot_fill(trip->slot, BIN_STARTS, 0, bins * sizeof(cl_uint), trip->error) &&
           trip_launch(trip, &toolkit->histogram, queries,
                       ARGUMENTS(ARGUMENT(resident->parts[TREE_SPLITS]), ARGUMENT(levels),
                                 ARGUMENT(arrays[shape->rotated ? PLACES : INBOX]),
                                 ARGUMENT(stride), ARGUMENT(queries), ARGUMENT(arrays[BIN_SEATS]),
                                 ARGUMENT(arrays[BIN_STARTS]))) &&
           trip_launch(trip, &toolkit->scan, 1,
                       ARGUMENTS(ARGUMENT(arrays[BIN_STARTS]), ARGUMENT(bins))) &&
           trip_launch(trip, &toolkit->scatter, queries,
                       ARGUMENTS(ARGUMENT(arrays[BIN_SEATS]), ARGUMENT(queries),
                                 ARGUMENT(arrays[BIN_STARTS]), ARGUMENT(arrays[ORDER])));
}

static bool walk(const struct trip *trip, cl_uint budget)
{
    struct slot *slot = trip->slot;
    const struct resident *resident = trip->resident;
    cl_uint queries = slot->batch.used.queries;
    bool routed = chosen(trip->path->routing, queries >= resident->toolkit.tuning->worth_routing &&
                                                  resident->shape.leaves > 1);
    cl_mem order = routed ? slot->device[ORDER] : NULL;

    bool was_zero = slot->header_is_zero;
    slot->header_is_zero = false;
    return (was_zero || slot_fill(slot, OUTBOX, 0, sizeof(struct batch_header), trip->error)) &&
           (!resident->shape.rotated || rotate(trip)) && (!routed || route(trip)) &&
           trip_launch_depths(
               trip, resident->toolkit.walks, queries,
               ARGUMENTS(ARGUMENT(order), ARGUMENT(budget), ARGUMENT(slot->device[UNFINISHED])));
}

static uint32_t choose_budget(const struct trip *trip)
{
    const struct resident *resident = trip->resident;
    if (resident->toolkit.filter_kind == FILTER_NONE || trip->path->flushing == CHOICE_NEVER)
        return NO_BUDGET;
    if (trip->path->flushing == CHOICE_ALWAYS)
        return MAX(ONE_LEAF, trip->path->least_budget);
    return budget_for(&resident->toolkit.tuning->costs, &resident->shape, &resident->effort,
                      &trip->slot->batch.used);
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
    if (slot_upload(trip->slot, trip->error) && search(trip, true))
        return true;
    clFinish(trip->slot->queue); /* the steps that did start still use the batch and the index */
    return false;
}

bool search_on_device(const struct trip *trip)
{
    return search(trip, false);
}
