#include "daemon/core/core.h"

#include <stdlib.h>
#include <string.h>

/* Each build uses every CPU. Several may run so that a small load need not wait for a large. */
#define BUILDERS 4

static size_t counters_count(const struct engine *engine, const struct core_options *options)
{
    return engine->device_count * ENGINE_SLOTS + options->loops;
}

struct core *core_create(struct engine *engine, struct store *store, uint64_t (*now)(void),
                         const struct core_options *options, struct error *error)
{
    size_t counter_bytes = counters_count(engine, options) * sizeof(struct counters);
    struct core *core = aligned_alloc(alignof(struct core), sizeof *core + counter_bytes);
    if (core == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *core = (struct core){
        .options = *options,
        .engine = engine,
        .store = store,
        .now = now,
        .started = now(),
        .builders = pool_create(BUILDERS),
        .reaper = pool_create(1),
        .commit_thread = pool_create(1),
    };
    memset(core->thread_counters, 0, counter_bytes);
    core->regions.reaper = core->reaper;
    bool ok = monitor_init(&core->monitor, engine, now, &options->health);
    catalogue_init(&core->catalogue, &core->monitor, core->reaper);
    work_queue_init(&core->queue, now, options->busy_poll);
    batcher_init(&core->queue.batcher, &core->monitor, options->coalesce);

    ok &= core->builders != NULL && core->reaper != NULL && core->commit_thread != NULL;
    ok &= compile_queue_init(&core->compiler, engine_devices(engine), now);
    for (unsigned nth = 0; ok && nth < core_worker_count(core); nth++) {
        core->workers[nth] = device_worker_start(core, nth);
        ok = core->workers[nth] != NULL;
    }
    if (!ok) {
        core_destroy(core);
        error_set(error, ERROR_NO_MEMORY, "the host has no room for the server's threads");
        return NULL;
    }
    return core;
}

void core_destroy(struct core *core)
{
    if (core == NULL)
        return;
    work_queue_close(&core->queue);
    for (unsigned nth = 0; nth < core_worker_count(core); nth++)
        device_worker_join(core->workers[nth]);
    pool_finish(core->builders);
    pool_finish(core->commit_thread);
    monitor_clear(&core->monitor);
    compile_queue_clear(&core->compiler);
    catalogue_clear(&core->catalogue);
    pool_finish(core->reaper);
    free(core);
}

void core_limit(struct core *core, const struct limits *limits)
{
    struct reservation memory = {.host = limits->host_memory};
    EACH_DEVICE (device, engine_devices(core->engine)) {
        const struct device_caps *caps = &core->engine->devices[device];
        bool applies = limits->device_memory != 0 && limits->device_memory <= caps->total_memory;
        memory.devices[device] = applies ? limits->device_memory : caps->memory;
    }
    catalogue_limit(&core->catalogue, &memory, limits->max_indexes);
}

void core_read_counters(const struct core *core, struct counters *total)
{
    memset(total, 0, sizeof *total);
    for (size_t i = 0; i < counters_count(core->engine, &core->options); i++) {
        const counter *from = (const counter *)&core->thread_counters[i];
        for (size_t at = 0; at < sizeof *total / sizeof(counter); at++)
            counter_add((counter *)total + at, (int64_t)from[at]);
    }
}
