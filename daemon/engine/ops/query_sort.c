#include "daemon/engine/ops/query_sort.h"

#include <sys/param.h>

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
static bool sort(const struct trip *trip)
{
    const struct resident *resident = trip->resident;
    const struct tree_shape *shape = &resident->shape;
    const struct toolkit *toolkit = &resident->toolkit;
    const cl_mem *arrays = trip->slot->device;

    cl_uint queries = trip->slot->batch.used.queries;
    cl_uint levels = MIN(shape->split_levels, toolkit->tuning->route_levels);
    cl_uint bins = 1U << levels, stride = shape->axes + shape->rotated;
    cl_mem places = arrays[shape->rotated ? PLACES : INBOX];
    return slot_fill(trip->slot, BIN_STARTS, 0, bins * sizeof(cl_uint), trip->error) &&
           trip_launch(trip, &toolkit->histogram, queries,
                       ARGUMENTS(ARGUMENT(resident->parts[TREE_SPLITS]), ARGUMENT(levels),
                                 ARGUMENT(places), ARGUMENT(stride), ARGUMENT(queries),
                                 ARGUMENT(arrays[BIN_SEATS]), ARGUMENT(arrays[BIN_STARTS]))) &&
           trip_launch(trip, &toolkit->scan, 1,
                       ARGUMENTS(ARGUMENT(arrays[BIN_STARTS]), ARGUMENT(bins))) &&
           trip_launch(trip, &toolkit->scatter, queries,
                       ARGUMENTS(ARGUMENT(arrays[BIN_SEATS]), ARGUMENT(queries),
                                 ARGUMENT(arrays[BIN_STARTS]), ARGUMENT(arrays[ORDER])));
}

bool route_batch(struct trip *trip)
{
    const struct resident *resident = trip->resident;
    trip->queries = trip->slot->batch.used.queries;
    trip->kits = resident != NULL ? resident->kits : NULL;
    if (resident == NULL || !op_has(trip->slot->batch.op, IN_POINTS))
        return true;
    bool worthwhile = trip->queries >= resident->toolkit.tuning->worth_routing &&
                      resident->shape.split_levels > 0;
    trip->order =
        tristate_resolve(trip->path->routing, worthwhile) ? trip->slot->device[ORDER] : NULL;
    return (!resident->shape.rotated || rotate(trip)) && (trip->order == NULL || sort(trip));
}
