#include "daemon/engine/engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "daemon/engine/device_context.h"
#include "daemon/engine/device_list.h"
#include "daemon/engine/residency/device_corpus.h"
#include "daemon/engine/search.h"

/* A device with this much can spare the memory for a roomy annex. */
#define ROOMY_MEMORY (UINT64_C(20) << 30)

struct opencl_engine {
    struct engine engine;
    struct device_context *contexts[MAX_DEVICES];
    bool roomy;
    char name[512];
};

struct device_index {
    struct placement placement;
    struct device_tree *residents[MAX_DEVICES]; /* the whole tree, or else its depot's map */
    struct chunk_cache *depots[MAX_DEVICES];
    struct device_corpus *shelves[MAX_DEVICES]; /* a corpus has only these */
    _Atomic device_set compiled[OP_COUNT];
};

static struct opencl_engine *self_of(struct engine *engine)
{
    return CONTAINER_OF(engine, struct opencl_engine, engine);
}

static uint64_t footprint(struct engine *engine, unsigned device, const struct tree_shape *shape)
{
    const struct device_context *context = self_of(engine)->contexts[device];
    return resident_size(&context->device->info, shape, &context->strategy);
}

static bool prepare(struct engine *engine, unsigned device, const struct tree_shape *shape,
                    struct error *error)
{
    return context_prepare(self_of(engine)->contexts[device], shape, error);
}

/* ---- Holdings ---- */

static bool hold_whole(struct device_index *device_index, struct device_context *context,
                       unsigned device, const struct tree *tree, struct error *error)
{
    if (context_prepare(context, &tree->shape, error))
        device_index->residents[device] =
            resident_create(context->device, tree, &context->strategy, error);
    return device_index->residents[device] != NULL;
}

static bool hold_chunks(struct device_index *device_index, struct device_context *context,
                        unsigned device, const struct tree *tree, struct error *error)
{
    const struct placement *placement = &device_index->placement;
    const struct tree_shape chunk = chunk_shape(&tree->shape, placement->chunk_leaves, 0);
    if (!context_prepare(context, &chunk, error))
        return false;
    struct chunk_cache *cache = device_index->depots[device] =
        chunk_cache_create(context->device, context->uploaders, &context->strategy, tree,
                           placement->chunk_leaves, placement->cache_entries[device], error);
    if (cache == NULL)
        return false;
    device_index->residents[device] = chunk_cache_top_tree(cache);
    device_set active = placement_active(placement, placement->devices);
    return chunk_cache_preload(cache, placement_start(placement, active, device),
                               placement_start(placement, active, device + 1), error);
}

static bool hold_corpus(struct device_index *device_index, struct device_context *context,
                        unsigned device, const struct corpus *corpus, struct error *error)
{
    if (context_verify(context, &match_op, &(struct tree_shape){.type = MATCH_KEYS}, error))
        device_index->shelves[device] =
            shelf_create(context->device, corpus, &context->strategy, error);
    return device_index->shelves[device] != NULL;
}

static bool hold(struct opencl_engine *self, struct device_index *device_index, unsigned device,
                 const struct dataset *data, struct error *error)
{
    struct device_context *context = self->contexts[device];
    if (data->kind == &inverted_kind)
        return hold_corpus(device_index, context, device, data->corpus, error);
    if (device_index->placement.chunks == 0)
        return hold_whole(device_index, context, device, data->tree, error);
    return context_prepare_chunks(context, self->roomy, error) &&
           hold_chunks(device_index, context, device, data->tree, error);
}

static void release(struct device_index *device_index)
{
    EACH_DEVICE (device, device_index->placement.devices) {
        shelf_destroy(device_index->shelves[device]);
        if (device_index->placement.chunks > 0)
            chunk_cache_destroy(device_index->depots[device]);
        else
            resident_destroy(device_index->residents[device]);
    }
    free(device_index);
}

static struct device_index *upload(struct engine *engine, const struct dataset *data,
                                   const struct placement *placement, unsigned *failed_device,
                                   struct error *error)
{
    struct device_index *device_index = malloc(sizeof *device_index);
    if (device_index == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *device_index = (struct device_index){.placement = *placement};
    device_index->compiled[default_op(data)->id] = placement->devices;
    EACH_DEVICE (device, placement->devices) {
        if (!hold(self_of(engine), device_index, device, data, error)) {
            *failed_device = device;
            release(device_index);
            return NULL;
        }
    }
    return device_index;
}

static device_set compiled(const struct device_index *device_index, const struct op *op)
{
    return device_index->compiled[op->id];
}

static bool compile_op(struct engine *engine, unsigned device, struct device_index *device_index,
                       const struct op *op, struct error *error)
{
    const struct device_context *context = self_of(engine)->contexts[device];
    struct device_tree *resident = device_index->residents[device];
    if ((device_index->compiled[op->id] & device_bit(device)) == 0 &&
        !(context_verify(context, op, &resident->shape, error) &&
          kit_get(&resident->kits[op->id], op, context->device, &resident->shape,
                  &context->strategy, error)))
        return false;
    device_index->compiled[op->id] |= device_bit(device);
    return true;
}

/* ---- Batches ---- */

static struct batch *batch_for(struct engine *engine, unsigned device, unsigned slot,
                               const struct device_index *device_index)
{
    struct device_context *context = self_of(engine)->contexts[device];
    return &(device_index->placement.chunks > 0 ? context->chunked_slots : context->slots)[slot]
                ->batch;
}

static bool run_journey(struct opencl_engine *self, struct batch_run *run, struct error *error)
{
    const struct placement *placement = &run->device_index->placement;
    struct chunk_scan journey = {0};
    EACH_DEVICE (device, run->active) {
        journey.shares[device] = (struct device_share){
            .slot = self->contexts[device]->chunked_slots[run->slot],
            .strategy = &self->contexts[device]->strategy,
            .cache = run->device_index->depots[device],
            .first_chunk = placement_start(placement, run->active, device),
            .end_chunk = placement_start(placement, run->active, device + 1),
        };
    }
    return search_chunks(&journey, run, error);
}

static bool run_batch(struct engine *engine, struct batch_run *run, struct error *error)
{
    run->current = run->device;
    if (run->device_index->placement.chunks > 0)
        return run_journey(self_of(engine), run, error);
    struct device_context *context = self_of(engine)->contexts[run->device];
    struct slot *slot = context->slots[run->slot];
    const struct device_corpus *shelf = run->device_index->shelves[run->device];
    return shelf != NULL ? search_shelf(slot, shelf, &context->strategy, run, error)
                         : search_batch(slot, run->device_index->residents[run->device],
                                        &context->strategy, run, error);
}

static bool probe(struct engine *engine, unsigned device, struct error *error)
{
    return probe_run(&self_of(engine)->contexts[device]->probe, error);
}

/* ---- The engine ---- */

static void destroy(struct engine *engine)
{
    struct opencl_engine *self = self_of(engine);
    EACH_DEVICE (device, engine_devices(engine))
        context_destroy(self->contexts[device]);
    free(self);
}

static bool add_station(struct opencl_engine *self, struct device *device,
                        const struct strategy *strategy, struct verifier *verifier,
                        struct error *error)
{
    unsigned nth = self->engine.device_count;
    log_line("device %u: %s (%s), %s walk", nth, device->info.name, device->info.platform_name,
             backend_tuning(strategy->backend)->name);
    self->contexts[nth] =
        context_create(device, strategy, verifier, &self->engine.devices[nth], error);
    if (self->contexts[nth] == NULL)
        return false;
    self->engine.device_count++;
    self->roomy &= device->info.memory >= ROOMY_MEMORY;
    size_t length = strlen(self->name);
    snprintf(self->name + length, sizeof self->name - length, "%s%s", nth > 0 ? " + " : "",
             device->info.name);
    return true;
}

struct engine *engine_create(const struct device_list *devices, struct verifier *verifier,
                             struct error *error)
{
    struct opencl_engine *self = malloc(sizeof *self);
    if (self == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *self = (struct opencl_engine){.roomy = true};
    self->engine = (struct engine){
        .name = self->name,
        .rotation = devices->paths->rotation,
        .footprint = footprint,
        .prepare = prepare,
        .upload = upload,
        .release = release,
        .compile_op = compile_op,
        .compiled = compiled,
        .batch_for = batch_for,
        .run = run_batch,
        .probe = probe,
        .destroy = destroy,
    };
    for (unsigned i = 0; i < devices->count; i++) {
        bool is_last_hope = i + 1 == devices->count && self->engine.device_count == 0;
        if (!add_station(self, devices->devices[i], &devices->paths[i], verifier, error) &&
            !is_last_hope)
            log_warning("leaving out %s: %s", devices->devices[i]->info.name, error->message);
    }
    self->roomy &= engine_has_gpu(&self->engine);
    if (self->engine.device_count > 0)
        return &self->engine;
    free(self);
    return NULL;
}
