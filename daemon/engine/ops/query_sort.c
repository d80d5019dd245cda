#include "daemon/engine/ops/query_sort.h"

#include <sys/param.h>

static bool rotate(const struct exec *exec)
{
    const struct device_tree *resident = exec->resident;
    const struct slot *slot = exec->slot;
    return exec_launch(
        exec, &resident->toolkit.rotate, slot->batch.used.queries,
        ARGUMENTS(ARGUMENT(resident->parts[TREE_BASIS]), ARGUMENT(resident->shape.dimensions),
                  ARGUMENT(resident->shape.axes), ARGUMENT(slot->device[BUF_INPUT]),
                  ARGUMENT(slot->batch.used.queries), ARGUMENT(slot->device[BUF_PROJECTIONS])));
}

/* Leaves the queries' order of work in ORDER. */
static bool sort(const struct exec *exec)
{
    const struct device_tree *resident = exec->resident;
    const struct tree_shape *shape = &resident->shape;
    const struct toolkit *toolkit = &resident->toolkit;
    const cl_mem *arrays = exec->slot->device;

    cl_uint queries = exec->slot->batch.used.queries;
    cl_uint levels = MIN(shape->split_levels, toolkit->tuning->route_levels);
    cl_uint bins = 1U << levels, stride = shape->axes + shape->rotated;
    cl_mem places = arrays[shape->rotated ? BUF_PROJECTIONS : BUF_INPUT];
    return slot_fill(exec->slot, BUF_SORT_STARTS, 0, bins * sizeof(cl_uint), exec->error) &&
           exec_launch(exec, &toolkit->histogram, queries,
                       ARGUMENTS(ARGUMENT(resident->parts[TREE_SPLITS]), ARGUMENT(levels),
                                 ARGUMENT(places), ARGUMENT(stride), ARGUMENT(queries),
                                 ARGUMENT(arrays[BUF_SORT_ENTRIES]),
                                 ARGUMENT(arrays[BUF_SORT_STARTS]))) &&
           exec_launch(exec, &toolkit->scan, 1,
                       ARGUMENTS(ARGUMENT(arrays[BUF_SORT_STARTS]), ARGUMENT(bins))) &&
           exec_launch(exec, &toolkit->scatter, queries,
                       ARGUMENTS(ARGUMENT(arrays[BUF_SORT_ENTRIES]), ARGUMENT(queries),
                                 ARGUMENT(arrays[BUF_SORT_STARTS]), ARGUMENT(arrays[BUF_ORDER])));
}

bool route_batch(struct exec *exec)
{
    const struct device_tree *resident = exec->resident;
    exec->queries = exec->slot->batch.used.queries;
    exec->kits = resident != NULL ? resident->kits : NULL;
    if (resident == NULL || !op_has(exec->slot->batch.op, IN_POINTS))
        return true;
    bool worthwhile = exec->queries >= resident->toolkit.tuning->worth_routing &&
                      resident->shape.split_levels > 0;
    exec->order = tristate_resolve(exec->strategy->routing, worthwhile)
                      ? exec->slot->device[BUF_ORDER]
                      : NULL;
    return (!resident->shape.rotated || rotate(exec)) && (exec->order == NULL || sort(exec));
}
