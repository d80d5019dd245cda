#include "daemon/engine/resident.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/engine/program.h"
#include "kernels/sources.h"

static const struct source route = {
    kernel_route,
    {[ROUTE_HISTOGRAM] = "histogram", [ROUTE_SCAN] = "scan", [ROUTE_SCATTER] = "scatter"},
};
static const struct source walk_lanes = {kernel_walk_lanes, {"walk"}};
static const struct source walk_vector = {kernel_walk_vector, {"walk"}};

static bool get_programs(struct resident *resident, struct device *device, enum walk walk,
                         struct error *error)
{
    const struct tuning *tuning = resident->tuning;
    bool f64 = resident->shape.type == SCALAR_F64;
    char defines[128];

    snprintf(defines, sizeof defines, "-DF64=%d -DGROUP=%u -DBINS=%u", f64, tuning->route_group,
             tuning->route_bins);
    resident->route = program_get(device, &route, defines, error);
    if (resident->route == NULL)
        return false;

    for (int i = 0; i < MAX_DEPTHS && tuning->depths[i] > 0; i++) {
        snprintf(defines, sizeof defines,
                 "-DF64=%d -DDIMENSIONS=%u -DSHALLOW=%u -DDEPTH=%u -DGROUP=%u -DPTX=%d", f64,
                 resident->shape.dimensions, i > 0 ? tuning->depths[i - 1] : 0, tuning->depths[i],
                 tuning->walk_group, walk == WALK_PTX);
        resident->walks[i] =
            program_get(device, walk == WALK_VECTOR ? &walk_vector : &walk_lanes, defines, error);
        if (resident->walks[i] == NULL)
            return false;
    }
    return true;
}

static bool place_parts(struct resident *resident, struct device *device, const struct tree *tree,
                        struct error *error)
{
    bool in_place = !device->info.gpu;
    cl_mem_flags flags = CL_MEM_READ_ONLY | (in_place ? CL_MEM_USE_HOST_PTR : 0);
    cl_int status;
    cl_command_queue queue = clCreateCommandQueue(device->context, device->info.id, 0, &status);

    for (int part = 0; status == CL_SUCCESS && part < TREE_PARTS; part++) {
        size_t size = tree->shape.part_size[part];
        resident->parts[part] = clCreateBuffer(device->context, flags, size,
                                               in_place ? tree->parts[part] : NULL, &status);
        /* Drivers allocate lazily. Writing makes a full device fail this load, and not a query. */
        if (status == CL_SUCCESS && !in_place)
            status = clEnqueueWriteBuffer(queue, resident->parts[part], CL_FALSE, 0, size,
                                          tree->parts[part], 0, NULL, NULL);
    }
    if (queue != NULL) {
        cl_int finished = clFinish(queue);
        status = status == CL_SUCCESS ? finished : status;
        clReleaseCommandQueue(queue);
    }
    return opencl_ok(status, "taking in an index", error);
}

struct resident *resident_create(struct device *device, const struct tree *tree, enum walk walk,
                                 struct error *error)
{
    struct resident *resident = malloc(sizeof *resident);
    if (resident == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *resident = (struct resident){.shape = tree->shape, .tuning = walk_tuning(walk)};
    if (!get_programs(resident, device, walk, error) ||
        !place_parts(resident, device, tree, error)) {
        resident_destroy(resident);
        return NULL;
    }
    return resident;
}

void resident_destroy(struct resident *resident)
{
    if (resident == NULL)
        return;
    for (int part = 0; part < TREE_PARTS; part++) {
        if (resident->parts[part] != NULL)
            clReleaseMemObject(resident->parts[part]);
    }
    free(resident);
}
