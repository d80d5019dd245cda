#include "daemon/engine/residency/device_tree.h"

#include <stdlib.h>
#include <string.h>

#define ADMITTING "taking in an index"

size_t resident_size(const struct device_info *device, const struct tree_shape *shape,
                     const struct strategy *strategy)
{
    bool quantised = toolkit_filter(device, shape, strategy) == FILTER_F16;
    return shape->size + (quantised ? frames_size(shape) + halves_size(shape) : 0);
}

/* A far query is twice as far from the centre as any of the points that were tried. */
static cl_uint far_margin(const struct tree *tree)
{
    cl_uint words[2];
    union {
        float f32;
        double f64;
    } blur;
    scalar_set(tree->shape.type, &blur, 0, 4 * tree->prune_stats.largest_margin);
    memcpy(words, &blur, scalar_size(tree->shape.type));
    return words[tree->shape.type == SCALAR_F64];
}

/* Without a tree, the arrays are left to be filled. */
static cl_int place_part(struct device_tree *resident, const struct device *device,
                         cl_command_queue queue, const struct tree *tree, enum tree_part part)
{
    size_t size = resident->shape.part_size[part];
    cl_mem *buffer = &resident->parts[part];
    return tree == NULL ? opencl_claim(device->context, queue, size, buffer)
                        : opencl_place(device->context, queue, !device->info.gpu, tree->parts[part],
                                       size, buffer);
}

static cl_int place_parts(struct device_tree *resident, const struct device *device,
                          cl_command_queue queue, const struct tree *tree)
{
    const struct tree_shape *shape = &resident->shape;
    cl_int status = CL_SUCCESS;
    for (enum tree_part part = 0; status == CL_SUCCESS && part < TREE_PARTS; part++) {
        if (shape->part_size[part] > 0)
            status = place_part(resident, device, queue, tree, part);
    }
    if (status != CL_SUCCESS || resident->toolkit.filter_kind != FILTER_F16)
        return status;
    status = opencl_claim(device->context, queue, frames_size(shape), &resident->frames);
    return status != CL_SUCCESS
               ? status
               : opencl_claim(device->context, queue, halves_size(shape), &resident->halves);
}

/* The float16 copy is made here, so that a tree is the same for every device. */
bool resident_settle(struct device_tree *resident, const struct tree_shape *shape,
                     cl_command_queue queue, struct error *error)
{
    resident->shape = *shape;
    if (resident->toolkit.filter_kind != FILTER_F16)
        return true;
    const struct argument *arguments =
        ARGUMENTS(ARGUMENT(resident->parts[TREE_TILES]), ARGUMENT(shape->points),
                  ARGUMENT(resident->frames), ARGUMENT(resident->halves));
    const struct tool *pack = &resident->toolkit.pack;
    const struct launch launch = {pack->kernel, shape->leaves, pack->grid->group, arguments};
    return program_launch(pack->program, queue, &launch, error);
}

static bool move_in(struct device_tree *resident, struct device *device, const struct tree *tree,
                    struct error *error)
{
    cl_int status;
    cl_command_queue queue = clCreateCommandQueue(device->context, device->info.id, 0, &status);
    if (!opencl_ok(status, ADMITTING, error))
        return false;
    bool ok = opencl_ok(place_parts(resident, device, queue, tree), ADMITTING, error) &&
              (tree == NULL || resident_settle(resident, &tree->shape, queue, error));
    status = clFinish(queue);
    clReleaseCommandQueue(queue);
    return ok && opencl_ok(status, ADMITTING, error);
}

/* For all of a tree, or with a shape for its chunks. */
static struct device_tree *create(struct device *device, const struct tree *tree,
                                  const struct tree_shape *chunk, const struct strategy *strategy,
                                  struct error *error)
{
    struct device_tree *resident = malloc(sizeof *resident);
    if (resident == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *resident = (struct device_tree){
        .shape = chunk != NULL ? *chunk : tree->shape,
        .prune_stats = tree->prune_stats,
        .far_margin = far_margin(tree),
        .width = strategy_width(strategy, &device->info),
    };
    if (!toolkit_get(&resident->toolkit, device, &resident->shape, strategy, error) ||
        !move_in(resident, device, chunk != NULL ? NULL : tree, error)) {
        resident_destroy(resident);
        return NULL;
    }
    return resident;
}

struct device_tree *resident_create(struct device *device, const struct tree *tree,
                                    const struct strategy *strategy, struct error *error)
{
    return create(device, tree, NULL, strategy, error);
}

struct device_tree *resident_reserve(struct device *device, const struct tree *tree,
                                     const struct tree_shape *chunk,
                                     const struct strategy *strategy, struct error *error)
{
    return create(device, tree, chunk, strategy, error);
}

void resident_destroy(struct device_tree *resident)
{
    if (resident == NULL)
        return;
    for (int part = 0; part < TREE_PARTS; part++)
        opencl_release(resident->parts[part]);
    opencl_release(resident->frames);
    opencl_release(resident->halves);
    for (int op = 0; op < OP_COUNT; op++)
        program_set_release(&resident->kits[op].programs);
    program_set_release(&resident->toolkit.programs);
    free(resident);
}
