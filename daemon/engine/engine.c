#include "daemon/engine/engine.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/engine/slot.h"
#include "proto/util/list.h"

/* The rest is for the slots, the driver and the kernels. */
#define PERCENT_FOR_INDEXES 85
/* Where the device's memory is the host's, builds need it too: about three times their index. */
#define PERCENT_IF_SHARED 25

static const struct batch_size batch_capacity = {
    .asks = 8192,
    .queries = 1 << 18,
    .results = 1 << 21,
    .query_bytes = 16 << 20,
};

struct opencl_engine {
    struct engine engine;
    struct device *device;
    struct path path;
    struct slot *slots[ENGINE_SLOTS];
    atomic_bool prepared[SCALAR_F64 + 1][MAX_DIMENSIONS + 1];
};

static struct opencl_engine *self_of(struct engine *engine)
{
    return CONTAINER_OF(engine, struct opencl_engine, engine);
}

static struct resident *admit(struct engine *engine, const struct tree *tree, struct error *error)
{
    return resident_create(self_of(engine)->device, tree, self_of(engine)->path.walk, error);
}

/* Launches each of a resident's kernels once. */
static bool rehearse(struct device *device, const struct resident *resident, struct error *error)
{
    size_t row_size = tree_row_size(&resident->shape);
    const struct slot_plan plan = {
        .capacity = {MAX_DEPTHS, MAX_DEPTHS, MAX_DEPTHS * MAX_K, MAX_DEPTHS * row_size},
        .leaves = resident->shape.leaves,
    };
    struct slot *slot = slot_create(device, &plan, error);
    if (slot == NULL)
        return false;
    for (int i = 0; i < MAX_DEPTHS && resident->tuning->depths[i] > 0; i++) {
        struct ask ask = {.k = resident->tuning->depths[i], .first_own = NO_ID};
        memset(batch_add(slot_batch(slot), row_size, 1, ask), 0, row_size);
    }
    bool ok = slot_run(slot, resident, ROUTE_ALWAYS, error);
    slot_destroy(slot);
    return ok;
}

/* Searches an empty index, because drivers finish compiling only at a kernel's first launch. */
static bool prepare(struct engine *engine, enum scalar type, uint32_t dimensions,
                    struct error *error)
{
    struct opencl_engine *self = self_of(engine);
    if (self->prepared[type][dimensions])
        return true;
    struct points none = {.type = type, .dimensions = dimensions};
    struct tree *tree = tree_build(&none, 1, NULL, error);
    struct resident *resident = tree != NULL ? admit(engine, tree, error) : NULL;
    bool ok = resident != NULL && rehearse(self->device, resident, error);
    resident_destroy(resident);
    tree_destroy(tree);
    self->prepared[type][dimensions] = ok;
    return ok;
}

static bool run(struct engine *engine, unsigned slot, const struct resident *resident,
                struct error *error)
{
    return slot_run(self_of(engine)->slots[slot], resident, self_of(engine)->path.routing, error);
}

static void destroy(struct engine *engine)
{
    struct opencl_engine *self = self_of(engine);
    for (unsigned i = 0; i < ENGINE_SLOTS; i++)
        slot_destroy(self->slots[i]);
    free(self);
}

struct engine *engine_create(struct device *device, const struct path *path, struct error *error)
{
    struct opencl_engine *self = calloc(1, sizeof *self);
    if (self == NULL) {
        error_no_memory(error);
        return NULL;
    }
    const struct device_info *info = &device->info;
    self->device = device;
    self->path = *path;
    self->engine = (struct engine){
        .name = info->name,
        .gpu = info->gpu,
        .has_f64 = info->has_f64,
        .memory = info->memory / 100 *
                  (info->shares_host_memory ? PERCENT_IF_SHARED : PERCENT_FOR_INDEXES),
        .largest_part = info->largest_buffer,
        .width = info->units * walk_tuning(path->walk)->queries_per_unit,
        .prepare = prepare,
        .admit = admit,
        .evict = resident_destroy,
        .run = run,
        .destroy = destroy,
    };

    const struct slot_plan plan = {
        .capacity = batch_capacity,
        .leaves = tree_shape(SCALAR_F32, 1, MAX_ROWS).leaves,
    };
    for (unsigned i = 0; i < ENGINE_SLOTS; i++) {
        self->slots[i] = slot_create(device, &plan, error);
        if (self->slots[i] == NULL) {
            destroy(&self->engine);
            return NULL;
        }
        self->engine.batches[i] = slot_batch(self->slots[i]);
    }
    return &self->engine;
}
