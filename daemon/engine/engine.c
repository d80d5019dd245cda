#include "daemon/engine/engine.h"

#include <stdlib.h>
#include <sys/param.h>

#include "daemon/engine/probe.h"
#include "daemon/engine/rehearsal.h"
#include "daemon/engine/search.h"
#include "proto/util/list.h"

/* Of what the slots leave. The rest is for the driver and the kernels. */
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
    struct probe probe;
    /* By type, dimensions, norm, whether periodic, whether rotated, and filter. */
    atomic_bool prepared[SCALAR_F64 + 1][MAX_DIMENSIONS + 1][NORMS][2][2][FILTER_HALVES + 1];
};

static struct opencl_engine *self_of(struct engine *engine)
{
    return CONTAINER_OF(engine, struct opencl_engine, engine);
}

static uint64_t footprint(struct engine *engine, const struct tree_shape *shape)
{
    return resident_size(&self_of(engine)->device->info, shape, &self_of(engine)->path);
}

static struct resident *admit(struct engine *engine, const struct tree *tree, struct error *error)
{
    return resident_create(self_of(engine)->device, tree, &self_of(engine)->path, error);
}

static bool prepare(struct engine *engine, const struct tree_shape *shape, struct error *error)
{
    struct opencl_engine *self = self_of(engine);
    enum filter filter = toolkit_filter(&self->device->info, shape, &self->path);
    atomic_bool *prepared = &self->prepared[shape->type][shape->dimensions][shape->norm]
                                           [shape->periodic][shape->rotated][filter];
    if (!*prepared && !rehearse_walk(self->device, self->path.walk, shape, filter, error))
        return false;
    *prepared = true;
    return true;
}

static bool equip(struct engine *engine, struct resident *resident, enum errand errand,
                  struct error *error)
{
    struct opencl_engine *self = self_of(engine);
    if (resident->equipped[errand])
        return true;
    resident->equipped[errand] =
        kit_get(&resident->kits[errand], errand, self->device, &resident->shape, &self->path,
                error) &&
        rehearse_tour(self->device, self->path.walk, resident, errand, error);
    return resident->equipped[errand];
}

static bool is_equipped(const struct resident *resident, enum errand errand)
{
    return resident->equipped[errand];
}

static bool run(struct engine *engine, unsigned slot, const struct resident *resident,
                struct error *error)
{
    struct opencl_engine *self = self_of(engine);
    return search_batch(&(struct trip){self->slots[slot], resident, &self->path, error});
}

static bool probe(struct engine *engine, struct error *error)
{
    return probe_run(&self_of(engine)->probe, error);
}

static void destroy(struct engine *engine)
{
    struct opencl_engine *self = self_of(engine);
    for (unsigned i = 0; i < ENGINE_SLOTS; i++)
        slot_destroy(self->slots[i]);
    probe_clear(&self->probe);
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
    uint64_t most_points = MIN(info->memory / (sizeof(float) + sizeof(uint32_t)), MAX_ROWS);
    const struct slot_plan plan = {
        .capacity = batch_capacity,
        .leaves = (uint32_t)(most_points / LEAF + 1),
        .pairs = slot_pairs_for(info),
    };
    uint64_t rest = info->memory - MIN(ENGINE_SLOTS * slot_size(&plan), info->memory);
    self->device = device;
    self->path = *path;
    self->engine = (struct engine){
        .name = info->name,
        .gpu = info->gpu,
        .has_f64 = info->has_f64,
        .memory = rest / 100 * (info->shares_host_memory ? PERCENT_IF_SHARED : PERCENT_FOR_INDEXES),
        .largest_part = info->largest_buffer,
        .width = path_width(path, info),
        .scan_rate = info->units * walk_tuning(path->walk)->scan_rate,
        .rotation = path->rotation,
        .footprint = footprint,
        .prepare = prepare,
        .admit = admit,
        .evict = resident_destroy,
        .equip = equip,
        .is_equipped = is_equipped,
        .run = run,
        .probe = probe,
        .destroy = destroy,
    };

    bool ok = probe_init(&self->probe, device, error);
    for (unsigned i = 0; ok && i < ENGINE_SLOTS; i++) {
        self->slots[i] = slot_create(device, &plan, error);
        ok = self->slots[i] != NULL;
        self->engine.batches[i] = ok ? &self->slots[i]->batch : NULL;
    }
    if (ok)
        return &self->engine;
    destroy(&self->engine);
    return NULL;
}
