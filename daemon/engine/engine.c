#include "daemon/engine/engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "daemon/engine/device_list.h"
#include "daemon/engine/residency/builder.h"
#include "daemon/engine/residency/chunk_cache.h"
#include "daemon/engine/residency/chunk_scan.h"

/* Of what the slots leave. The rest is for the driver, the kernels and the slots for chunks. */
#define PERCENT_FOR_INDEXES 85
/* Where the device's memory is the host's, builds need it too: about three times their index. */
#define PERCENT_IF_SHARED 25

/* A device with this much can spare the memory for large batches over chunks. */
#define LARGE_MEMORY (UINT64_C(20) << 30)

/* A conversion's few launches take as long as the host does over about this many queries. */
#define MIN_CONVERTED 2048

#define USUAL_RESULTS (1 << 21)
_Static_assert(USUAL_RESULTS >= MAX_HISTOGRAM_RESULTS, "a histogram query cannot be cut in parts");
_Static_assert(USUAL_RESULTS / MAX_KNN_K * RADIX_BINS > 2 * (MAX_ROWS / POSTING_BLOCK + 1),
               "a batch has room for a match on the largest index");

static const struct batch_size usual_capacity = {
    .groups = 8192,
    .queries = 1 << 18,
    .results = USUAL_RESULTS,
    .query_bytes = 16 << 20,
};

/* Streaming a tree takes as long for few queries as for many. */
static const struct batch_size large_capacity = {
    .groups = 8192,
    .queries = 1 << 20,
    .results = 10 << 20,
    .query_bytes = 48 << 20,
};

/* A device with all that it needs to serve any index. */
struct device_context {
    struct target target;
    struct slot *slots[ENGINE_SLOTS];
    struct probe probe;

    /* These are made for the first tree in chunks, so most daemons never have them. */
    pthread_mutex_t chunked_lock;
    struct slot *chunked_slots[ENGINE_SLOTS];
    struct uploader *uploaders[UPLOADERS];
};

struct opencl_engine {
    struct engine engine;
    struct device_context contexts[MAX_DEVICES];
    bool has_large_batches; /* over chunks; all devices that share a tree must agree */
    char name[512];
};

struct device_index {
    struct placement placement;
    struct resident *residents[MAX_DEVICES];
    _Atomic device_set compiled[OP_COUNT];
};

static struct opencl_engine *self_of(struct engine *engine)
{
    return CONTAINER_OF(engine, struct opencl_engine, engine);
}

static struct device_context *context_of(struct engine *engine, unsigned device)
{
    return &self_of(engine)->contexts[device];
}

/* ---- Slots ---- */

static struct slot_plan plan_slots(const struct device_info *info, struct batch_size capacity)
{
    uint64_t most_points = MIN(info->memory / (sizeof(float) + sizeof(uint32_t)), MAX_ROWS);
    return (struct slot_plan){
        .capacity = capacity,
        .leaves = (uint32_t)(most_points / LEAF + 1),
        .pairs = slot_pairs_for(info),
    };
}

/* Makes the slots that are missing. */
static bool make_slots(struct slot *slots[ENGINE_SLOTS], struct device *device,
                       const struct slot_plan *plan, struct error *error)
{
    for (unsigned i = 0; i < ENGINE_SLOTS; i++) {
        if (slots[i] == NULL && (slots[i] = slot_create(device, plan, error)) == NULL)
            return false;
    }
    return true;
}

static bool prepare_for_chunks(struct engine *engine, unsigned number, struct error *error)
{
    struct device_context *context = context_of(engine, number);
    struct device *device = context->target.device;
    struct slot_plan plan = plan_slots(
        &device->info, self_of(engine)->has_large_batches ? large_capacity : usual_capacity);
    plan.chunked = true;
    pthread_mutex_lock(&context->chunked_lock);
    bool ok = make_slots(context->chunked_slots, device, &plan, error);
    for (unsigned i = 0; ok && i < UPLOADERS; i++) {
        if (context->uploaders[i] == NULL)
            context->uploaders[i] =
                uploader_create(device, &engine->devices[number].streamed, error);
        ok = context->uploaders[i] != NULL;
    }
    pthread_mutex_unlock(&context->chunked_lock);
    return ok;
}

/* ---- Indexes ---- */

static uint64_t footprint(struct engine *engine, unsigned device, const struct tree_shape *shape)
{
    const struct target *target = &context_of(engine, device)->target;
    return device_tree_size(&target->device->info, shape, target->strategy);
}

static bool prepare(struct engine *engine, unsigned device, const struct tree_shape *shape,
                    struct error *error)
{
    return resident_prepare(context_of(engine, device)->target, shape, error);
}

static uint64_t build_size(struct engine *engine, unsigned device, const struct tree_shape *shape)
{
    const struct target *target = &context_of(engine, device)->target;
    return builder_scratch_size(&target->device->info, target->strategy, shape);
}

static struct device_tree *build(struct engine *engine, unsigned device,
                                 const struct points *points, bool rotated,
                                 const atomic_bool *cancel, struct error *error)
{
    return builder_finish(
        builder_create(context_of(engine, device)->target, points, rotated, cancel, error));
}

static struct tree *fetch(const struct device_tree *built, const atomic_bool *cancel,
                          struct error *error)
{
    struct tree *tree = device_tree_fetch(built, cancel, error);
    if (tree != NULL)
        tree_measure(tree);
    return tree;
}

/* Without conversions, an index is only slower. */
static void compile_conversions(struct device_index *index, unsigned device)
{
    struct resident *resident = index->residents[device];
    const struct device_tree *tree = resident->tree;
    struct error error;
    if (tree == NULL || tree->positions == NULL || tree->shape.points == 0)
        return;
    if (resident_compile(resident, &convert_op, &error))
        index->compiled[OP_CONVERT] |= device_bit(device);
    else
        log_warning("converting on the host for device %u: %s", device, error.message);
}

/* Takes the tree that was `built`, if that is on this device. */
static bool upload_to(struct engine *engine, unsigned device, struct device_index *index,
                      const struct dataset *data, struct device_tree **built, struct error *error)
{
    const struct placement *placement = &index->placement;
    struct device_context *context = context_of(engine, device);
    if (placement->chunks > 0 && !prepare_for_chunks(engine, device, error))
        return false;
    const struct chunking chunking = {placement->chunk_leaves, placement->cache_entries[device],
                                      context->uploaders};
    struct device_tree *own = NULL;
    if (*built != NULL && (*built)->device == context->target.device) {
        own = *built;
        *built = NULL;
    }
    struct resident *resident = index->residents[device] =
        resident_create(context->target, data, chunking, default_op(data), own, error);
    if (resident == NULL)
        return false;
    compile_conversions(index, device);
    device_set active = placement_active(placement, placement->devices);
    return placement->chunks == 0 ||
           chunk_cache_preload(resident->cache, placement_start(placement, active, device),
                               placement_start(placement, active, device + 1), error);
}

static void release(struct device_index *index)
{
    EACH_DEVICE (device, index->placement.devices)
        resident_destroy(index->residents[device]);
    free(index);
}

static struct device_index *upload(struct engine *engine, const struct dataset *data,
                                   struct device_tree *built, const struct placement *placement,
                                   unsigned *failed_device, struct error *error)
{
    struct device_index *index = malloc(sizeof *index);
    if (index == NULL) {
        device_tree_destroy(built);
        error_no_memory(error);
        return NULL;
    }
    *index = (struct device_index){.placement = *placement};
    index->compiled[default_op(data)->id] = placement->devices;
    EACH_DEVICE (device, placement->devices) {
        if (!upload_to(engine, device, index, data, &built, error)) {
            device_tree_destroy(built);
            *failed_device = device;
            release(index);
            return NULL;
        }
    }
    return index;
}

static device_set compiled(const struct device_index *index, const struct op *op)
{
    return index->compiled[op->id];
}

static bool compile_op(struct engine *engine, unsigned device, struct device_index *index,
                       const struct op *op, struct error *error)
{
    (void)engine;
    if ((compiled(index, op) & device_bit(device)) == 0 &&
        !resident_compile(index->residents[device], op, error))
        return false;
    index->compiled[op->id] |= device_bit(device);
    return true;
}

/* ---- Batches ---- */

static struct slot *slot_for(struct engine *engine, unsigned device, unsigned slot,
                             const struct device_index *index)
{
    struct device_context *context = context_of(engine, device);
    return (index->placement.chunks > 0 ? context->chunked_slots : context->slots)[slot];
}

static struct batch *batch_for(struct engine *engine, unsigned device, unsigned slot,
                               const struct device_index *index)
{
    return &slot_for(engine, device, slot, index)->batch;
}

static bool run_batch(struct engine *engine, struct batch_run *run, struct error *error)
{
    const struct device_index *index = run->device_index;
    run->current = run->device;
    if (index->placement.chunks == 0)
        return exec_batch(slot_for(engine, run->device, run->slot, index),
                          index->residents[run->device], run, error);
    struct device_share shares[MAX_DEVICES] = {0};
    EACH_DEVICE (device, run->active) {
        shares[device] = (struct device_share){
            .slot = slot_for(engine, device, run->slot, index),
            .resident = index->residents[device],
            .first_chunk = placement_start(&index->placement, run->active, device),
            .end_chunk = placement_start(&index->placement, run->active, device + 1),
        };
    }
    return chunk_scan_batch(shares, run, error);
}

static bool probe(struct engine *engine, unsigned device, struct error *error)
{
    return probe_run(&context_of(engine, device)->probe, error);
}

/* ---- The engine ---- */

static void clear_context(struct device_context *context)
{
    for (unsigned i = 0; i < UPLOADERS; i++)
        uploader_destroy(context->uploaders[i]);
    for (unsigned i = 0; i < ENGINE_SLOTS; i++) {
        slot_destroy(context->chunked_slots[i]);
        slot_destroy(context->slots[i]);
    }
    probe_clear(&context->probe);
}

static void destroy(struct engine *engine)
{
    EACH_DEVICE (device, engine_devices(engine))
        clear_context(context_of(engine, device));
    free(self_of(engine));
}

static struct device_caps caps_of(struct target target, const struct slot_plan *plan)
{
    const struct device_info *info = &target.device->info;
    uint64_t rest = info->memory - MIN(ENGINE_SLOTS * slot_size(plan), info->memory);
    return (struct device_caps){
        .name = info->name,
        .gpu = info->gpu,
        .has_f64 = info->has_f64,
        .rank = device_rank(info),
        .total_memory = info->memory,
        .memory = rest / 100 * (info->shares_host_memory ? PERCENT_IF_SHARED : PERCENT_FOR_INDEXES),
        .largest_part = info->largest_buffer,
        .width = strategy_width(target.strategy, info),
        .scan_rate = info->units * backend_tuning(target.strategy->backend)->scan_rate,
        .min_converted = !plan->converts                                  ? 0
                         : target.strategy->converting == TRISTATE_ALWAYS ? 1
                                                                          : MIN_CONVERTED,
    };
}

static bool add_device(struct opencl_engine *self, struct target target, struct error *error)
{
    const struct device_info *info = &target.device->info;
    unsigned nth = self->engine.device_count;
    log_line("device %u: %s (%s), %s walk", nth, info->name, info->platform_name,
             backend_tuning(target.strategy->backend)->name);
    struct device_context *context = &self->contexts[nth];
    *context = (struct device_context){target, .chunked_lock = PTHREAD_MUTEX_INITIALIZER};
    struct slot_plan plan = plan_slots(info, usual_capacity);
    plan.converts = strategy_converts(target.strategy, info);
    if (!probe_init(&context->probe, target.device, error) ||
        !make_slots(context->slots, target.device, &plan, error)) {
        clear_context(context);
        return false;
    }
    self->engine.devices[self->engine.device_count++] = caps_of(target, &plan);
    self->has_large_batches &= info->memory >= LARGE_MEMORY;
    size_t length = strlen(self->name);
    snprintf(self->name + length, sizeof self->name - length, "%s%s", nth > 0 ? " + " : "",
             info->name);
    return true;
}

struct engine *engine_create(const struct device_list *list, struct verifier *verifier,
                             struct error *error)
{
    struct opencl_engine *self = malloc(sizeof *self);
    if (self == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *self = (struct opencl_engine){.has_large_batches = true};
    self->engine = (struct engine){
        .name = self->name,
        .shape_choice = list->strategies->shape_choice,
        .footprint = footprint,
        .prepare = prepare,
        .build_size = build_size,
        .build = build,
        .fetch = fetch,
        .discard = device_tree_destroy,
        .upload = upload,
        .release = release,
        .compile_op = compile_op,
        .compiled = compiled,
        .batch_for = batch_for,
        .run = run_batch,
        .probe = probe,
        .destroy = destroy,
    };
    for (unsigned i = 0; i < list->count; i++) {
        bool is_only_one_left = i + 1 == list->count && self->engine.device_count == 0;
        const struct target target = {list->devices[i], &list->strategies[i], verifier};
        if (!add_device(self, target, error) && !is_only_one_left)
            log_warning("leaving out %s: %s", target.device->info.name, error->message);
    }
    self->has_large_batches &= engine_has_gpu(&self->engine);
    if (self->engine.device_count > 0)
        return &self->engine;
    free(self);
    return NULL;
}
