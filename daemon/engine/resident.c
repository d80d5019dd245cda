#include "daemon/engine/resident.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/engine/program.h"

#define ADMITTING "taking in an index"

size_t resident_size(const struct device_info *device, const struct tree_shape *shape,
                     const struct path *path)
{
    bool halved = toolkit_filter(device, shape, path) == FILTER_HALVES;
    return shape->size + (halved ? frames_size(shape) + halves_size(shape) : 0);
}

/* A far query is twice as far from the centre as any of the points that were tried. */
static cl_uint far_blur(const struct tree *tree)
{
    cl_uint words[2];
    union {
        float f32;
        double f64;
    } blur;
    scalar_set(tree->shape.type, &blur, 0, 4 * tree->effort.most_blur);
    memcpy(words, &blur, scalar_size(tree->shape.type));
    return words[tree->shape.type == SCALAR_F64];
}

static bool place_parts(struct resident *resident, struct device *device, cl_command_queue queue,
                        const struct tree *tree, struct error *error)
{
    bool in_place = !device->info.gpu;
    cl_mem_flags flags = CL_MEM_READ_ONLY | (in_place ? CL_MEM_USE_HOST_PTR : 0);
    cl_int status = CL_SUCCESS;
    for (int part = 0; status == CL_SUCCESS && part < TREE_PARTS; part++) {
        size_t size = tree->shape.part_size[part];
        if (size == 0)
            continue;
        resident->parts[part] = clCreateBuffer(device->context, flags, size,
                                               in_place ? tree->parts[part] : NULL, &status);
        /* Drivers allocate lazily. Writing makes a full device fail this load, and not a query. */
        if (status == CL_SUCCESS && !in_place)
            status = clEnqueueWriteBuffer(queue, resident->parts[part], CL_FALSE, 0, size,
                                          tree->parts[part], 0, NULL, NULL);
    }
    return opencl_ok(status, ADMITTING, error);
}

/* The float16 copy is made here, so that a tree is the same for every device. */
static bool pack_halves(struct resident *resident, struct device *device, cl_command_queue queue,
                        struct error *error)
{
    const struct tree_shape *shape = &resident->shape;
    cl_int status;
    resident->frames =
        clCreateBuffer(device->context, CL_MEM_READ_WRITE, frames_size(shape), NULL, &status);
    if (status == CL_SUCCESS)
        resident->halves =
            clCreateBuffer(device->context, CL_MEM_READ_WRITE, halves_size(shape), NULL, &status);

    const struct argument *arguments =
        ARGUMENTS(ARGUMENT(resident->parts[TREE_TILES]), ARGUMENT(shape->points),
                  ARGUMENT(resident->frames), ARGUMENT(resident->halves));
    const struct tool *pack = &resident->toolkit.pack;
    const struct launch launch = {pack->kernel, shape->leaves, pack->grid->group, arguments};
    return opencl_ok(status, ADMITTING, error) &&
           program_launch(pack->program, queue, &launch, error);
}

static bool move_in(struct resident *resident, struct device *device, const struct tree *tree,
                    struct error *error)
{
    cl_int status;
    cl_command_queue queue = clCreateCommandQueue(device->context, device->info.id, 0, &status);
    if (!opencl_ok(status, ADMITTING, error))
        return false;
    bool ok = place_parts(resident, device, queue, tree, error) &&
              (resident->toolkit.filter_kind != FILTER_HALVES ||
               pack_halves(resident, device, queue, error));
    status = clFinish(queue);
    clReleaseCommandQueue(queue);
    return ok && opencl_ok(status, ADMITTING, error);
}

struct resident *resident_create(struct device *device, const struct tree *tree,
                                 const struct path *path, struct error *error)
{
    struct resident *resident = malloc(sizeof *resident);
    if (resident == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *resident = (struct resident){
        .shape = tree->shape,
        .effort = tree->effort,
        .far_blur = far_blur(tree),
        .width = path_width(path, &device->info),
        .equipped[ERRAND_WALK] = true,
    };
    if (!toolkit_get(&resident->toolkit, device, &tree->shape, path, error) ||
        !move_in(resident, device, tree, error)) {
        resident_destroy(resident);
        return NULL;
    }
    return resident;
}

void resident_destroy(struct resident *resident)
{
    if (resident == NULL)
        return;
    for (int part = 0; part < TREE_PARTS; part++)
        opencl_release(resident->parts[part]);
    opencl_release(resident->frames);
    opencl_release(resident->halves);
    free(resident);
}
