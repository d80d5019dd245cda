#include "daemon/engine/slot.h"

#include <stdlib.h>

#include "daemon/engine/program.h"

enum array {
    ASKS,
    QUERIES,
    KEYS,
    IDS,
    TRACES,
    SHARED_ARRAYS, /* those above have a twin on the host */
    SEATS = SHARED_ARRAYS,
    LEAF_STARTS,
    ORDER,
    ARRAYS,
};

struct slot {
    struct batch batch;
    uint32_t units;
    cl_command_queue queue;
    cl_mem device[ARRAYS];
    cl_mem pinned[SHARED_ARRAYS];
    void *host[SHARED_ARRAYS]; /* those, mapped for the slot's life: copies run ten times faster */
    cl_mem order;              /* ORDER if this batch was routed, else NULL */
};

static cl_int add_array(struct slot *slot, cl_context context, enum array array, size_t size)
{
    cl_int status;
    slot->device[array] = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &status);
    /* Drivers allocate lazily; claim the memory before indexes can. */
    if (status == CL_SUCCESS)
        status = clEnqueueMigrateMemObjects(slot->queue, 1, &slot->device[array],
                                            CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL);
    if (status != CL_SUCCESS || array >= SHARED_ARRAYS)
        return status;
    slot->pinned[array] = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, size, NULL, &status);
    if (status == CL_SUCCESS)
        slot->host[array] =
            clEnqueueMapBuffer(slot->queue, slot->pinned[array], CL_TRUE,
                               CL_MAP_READ | CL_MAP_WRITE, 0, size, 0, NULL, NULL, &status);
    return status;
}

struct slot *slot_create(struct device *device, const struct slot_plan *plan, struct error *error)
{
    struct slot *slot = calloc(1, sizeof *slot);
    if (slot == NULL) {
        error_no_memory(error);
        return NULL;
    }
    const struct batch_size *capacity = &plan->capacity;
    const size_t sizes[ARRAYS] = {
        [ASKS] = capacity->asks * sizeof(struct ask),
        [QUERIES] = capacity->query_bytes,
        [KEYS] = capacity->results * sizeof(cl_ulong),
        [IDS] = capacity->results * sizeof(cl_uint),
        [TRACES] = plan->traced ? capacity->queries * sizeof(struct trace) : 0,
        [SEATS] = capacity->queries * sizeof(cl_uint2),
        [LEAF_STARTS] = plan->leaves * sizeof(cl_uint),
        [ORDER] = capacity->queries * sizeof(cl_uint),
    };

    cl_int status;
    slot->queue = clCreateCommandQueue(device->context, device->info.id, 0, &status);
    for (enum array array = 0; status == CL_SUCCESS && array < ARRAYS; array++) {
        if (sizes[array] > 0)
            status = add_array(slot, device->context, array, sizes[array]);
    }
    if (!opencl_ok(status, "making room for batches", error) || !slot_wait(slot, error)) {
        slot_destroy(slot);
        return NULL;
    }

    slot->units = device->info.units;
    slot->batch = (struct batch){
        .capacity = *capacity,
        .asks = slot->host[ASKS],
        .queries = slot->host[QUERIES],
        .keys = slot->host[KEYS],
        .ids = slot->host[IDS],
    };
    return slot;
}

void slot_destroy(struct slot *slot)
{
    if (slot == NULL)
        return;
    for (enum array array = 0; array < SHARED_ARRAYS; array++) {
        if (slot->host[array] != NULL)
            clEnqueueUnmapMemObject(slot->queue, slot->pinned[array], slot->host[array], 0, NULL,
                                    NULL);
    }
    if (slot->queue != NULL) {
        clFinish(slot->queue);
        clReleaseCommandQueue(slot->queue);
    }
    for (enum array array = 0; array < ARRAYS; array++) {
        if (array < SHARED_ARRAYS && slot->pinned[array] != NULL)
            clReleaseMemObject(slot->pinned[array]);
        if (slot->device[array] != NULL)
            clReleaseMemObject(slot->device[array]);
    }
    free(slot);
}

struct batch *slot_batch(struct slot *slot)
{
    return &slot->batch;
}

const struct trace *slot_traces(const struct slot *slot)
{
    return slot->host[TRACES];
}

static bool deliver(struct slot *slot, enum array array, size_t size, struct error *error)
{
    return opencl_ok(clEnqueueWriteBuffer(slot->queue, slot->device[array], CL_FALSE, 0, size,
                                          slot->host[array], 0, NULL, NULL),
                     "taking in queries", error);
}

static bool fetch(struct slot *slot, enum array array, size_t size, struct error *error)
{
    return opencl_ok(clEnqueueReadBuffer(slot->queue, slot->device[array], CL_FALSE, 0, size,
                                         slot->host[array], 0, NULL, NULL),
                     "returning results", error);
}

static bool fill(struct slot *slot, enum array array, cl_uint word, size_t size,
                 struct error *error)
{
    return opencl_ok(clEnqueueFillBuffer(slot->queue, slot->device[array], &word, sizeof word, 0,
                                         size, 0, NULL, NULL),
                     "clearing memory", error);
}

bool slot_poison(struct slot *slot, struct error *error)
{
    const cl_uint rubbish = 0xdeadbeef;
    const struct batch_size *used = &slot->batch.used;
    return fill(slot, KEYS, rubbish, used->results * sizeof(cl_ulong), error) &&
           fill(slot, IDS, rubbish, used->results * sizeof(cl_uint), error) &&
           fill(slot, TRACES, rubbish, used->queries * sizeof(struct trace), error);
}

bool slot_upload(struct slot *slot, struct error *error)
{
    const struct batch_size *used = &slot->batch.used;
    return deliver(slot, ASKS, used->asks * sizeof(struct ask), error) &&
           deliver(slot, QUERIES, used->query_bytes, error);
}

bool slot_download(struct slot *slot, const struct resident *resident, struct error *error)
{
    const struct batch_size *used = &slot->batch.used;
    return fetch(slot, KEYS, used->results * scalar_size(resident->shape.type), error) &&
           fetch(slot, IDS, used->results * sizeof(cl_uint), error) &&
           (slot->device[TRACES] == NULL ||
            fetch(slot, TRACES, used->queries * sizeof(struct trace), error));
}

bool slot_wait(struct slot *slot, struct error *error)
{
    return opencl_ok(clFinish(slot->queue), "searching", error);
}

static size_t groups_for(size_t queries, size_t per_group, size_t most)
{
    size_t groups = (queries + per_group - 1) / per_group;
    return groups < most ? groups : most;
}

bool slot_route(struct slot *slot, const struct resident *resident, enum routing routing,
                struct error *error)
{
    const struct tuning *tuning = resident->tuning;
    const struct tree_shape *shape = &resident->shape;
    cl_uint queries = slot->batch.used.queries;

    bool worthwhile = queries >= tuning->worth_routing && shape->leaves > 1;
    if (routing == ROUTE_NEVER || (routing == ROUTE_IF_WORTHWHILE && !worthwhile)) {
        slot->order = NULL;
        return true;
    }
    slot->order = slot->device[ORDER];

    const struct argument histogram[] = {
        ARGUMENT(resident->parts[TREE_SPLIT_VALUES]),
        ARGUMENT(resident->parts[TREE_SPLIT_AXES]),
        ARGUMENT(shape->leaves),
        ARGUMENT(shape->dimensions),
        ARGUMENT(slot->device[QUERIES]),
        ARGUMENT(queries),
        ARGUMENT(slot->device[SEATS]),
        ARGUMENT(slot->device[LEAF_STARTS]),
        {0},
    };
    const struct argument scan[] = {
        ARGUMENT(slot->device[LEAF_STARTS]),
        ARGUMENT(shape->leaves),
        {0},
    };
    const struct argument scatter[] = {
        ARGUMENT(slot->device[SEATS]),
        ARGUMENT(queries),
        ARGUMENT(slot->device[LEAF_STARTS]),
        ARGUMENT(slot->device[ORDER]),
        {0},
    };
    size_t size = tuning->route_group;
    size_t groups = groups_for(queries, size, (size_t)slot->units * tuning->route_groups_per_unit);
    const struct launch launches[] = {
        {ROUTE_HISTOGRAM, groups, size, histogram},
        {ROUTE_SCAN, 1, size, scan},
        {ROUTE_SCATTER, groups, size, scatter},
    };

    bool ok = fill(slot, LEAF_STARTS, 0, shape->leaves * sizeof(cl_uint), error);
    for (size_t i = 0; ok && i < sizeof launches / sizeof *launches; i++)
        ok = program_launch(resident->route, slot->queue, &launches[i], error);
    return ok;
}

bool slot_walk(struct slot *slot, const struct resident *resident, struct error *error)
{
    const struct tuning *tuning = resident->tuning;
    const struct batch *batch = &slot->batch;

    /* In the order of WALK_ARGUMENTS. */
    const struct argument arguments[] = {
        ARGUMENT(resident->parts[TREE_TILES]),
        ARGUMENT(resident->parts[TREE_IDS]),
        ARGUMENT(resident->parts[TREE_BOXES]),
        ARGUMENT(resident->parts[TREE_BOX_IDS]),
        ARGUMENT(resident->shape.tiles),
        ARGUMENT(resident->shape.levels),
        ARGUMENT(resident->shape.nodes),
        ARGUMENT(slot->device[ASKS]),
        ARGUMENT(batch->used.asks),
        ARGUMENT(slot->device[QUERIES]),
        ARGUMENT(slot->order),
        ARGUMENT(batch->used.queries),
        ARGUMENT(slot->device[KEYS]),
        ARGUMENT(slot->device[IDS]),
        ARGUMENT(slot->device[TRACES]),
        {0},
    };
    const struct launch launch = {
        .groups =
            groups_for(batch->used.queries, tuning->queries_per_group, tuning->max_walk_groups),
        .group_size = tuning->walk_group,
        .arguments = arguments,
    };

    /* Each build takes the queries whose k suits it, so that a large k slows no small one. */
    bool needed[MAX_DEPTHS] = {false};
    for (uint32_t i = 0; i < batch->used.asks; i++) {
        int depth = 0;
        while (batch->asks[i].k > tuning->depths[depth])
            depth++;
        needed[depth] = true;
    }
    for (int depth = 0; depth < MAX_DEPTHS; depth++) {
        if (needed[depth] && !program_launch(resident->walks[depth], slot->queue, &launch, error))
            return false;
    }
    return true;
}

bool slot_run(struct slot *slot, const struct resident *resident, enum routing routing,
              struct error *error)
{
    if (slot_upload(slot, error) && slot_route(slot, resident, routing, error) &&
        slot_walk(slot, resident, error) && slot_download(slot, resident, error))
        return slot_wait(slot, error);
    clFinish(slot->queue); /* the steps that did start still use the batch and the index */
    return false;
}
