#include "daemon/core/core.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/core/scheduler/device_worker.h"
#include "daemon/server/protobuf/reply.h"

/* Each build uses every core. Several may run so that a small load need not wait for a large. */
#define BUILDERS 4

static size_t counters_count(const struct engine *engine, const struct core_options *options)
{
    return engine->device_count * ENGINE_SLOTS + options->loops;
}

struct core *core_create(struct engine *engine, struct store *store, uint64_t (*now)(void),
                         const struct core_options *options, struct error *error)
{
    size_t thread_counters = counters_count(engine, options) * sizeof(struct counters);
    struct core *core = aligned_alloc(alignof(struct core), sizeof *core + thread_counters);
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
    memset(core->thread_counters, 0, thread_counters);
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

bool core_supports(const struct core *core, const struct space *space, struct error *error)
{
    bool supports = space->type == SCALAR_F32;
    EACH_DEVICE (device, engine_devices(core->engine))
        supports |= core->engine->devices[device].has_f64;
    return supports || FAIL(error, ERROR_UNSUPPORTED, "%s has no float64: %s", core->engine->name,
                            space->metric == METRIC_SPHERE ? "the sphere metric needs it"
                                                           : "load the points as f32");
}

void core_read_counters(const struct core *core, struct counters *total)
{
    counters_sum(total, core->thread_counters, counters_count(core->engine, &core->options));
}

static Knnd__Counter statistic(char *name, uint64_t value)
{
    Knnd__Counter result = KNND__COUNTER__INIT;
    result.name = name;
    result.value = value;
    return result;
}

struct frame *core_statistics(struct core *core, uint64_t id)
{
    struct catalogue_stats stats = catalogue_stats(&core->catalogue);
    struct counters counters;
    core_read_counters(core, &counters);
    const struct engine *engine = core->engine;
    uint64_t streamed = 0;
    EACH_DEVICE (device, engine_devices(engine))
        streamed += engine->devices[device].streamed;

    /* docs/monitoring.md explains each. */
    Knnd__Counter all[] = {
        statistic("uptime_seconds", (core->now() - core->started) / SECOND),
        statistic("indexes", stats.indexes),
        statistic("temporary_indexes", stats.temporaries),
        statistic("refused_files", stats.refusals),
        statistic("devices", engine->device_count),
        statistic("healthy_devices", (unsigned)__builtin_popcount(monitor_healthy(&core->monitor))),
        statistic("device_bytes", reservation_on_devices(&stats.budget.taken)),
        statistic("device_limit_bytes", reservation_on_devices(&stats.budget.limit)),
        statistic("host_bytes", stats.budget.taken.host),
        statistic("host_limit_bytes", stats.budget.limit.host),
        statistic("connections", core->load.connections),
        statistic("connections_dismissed", counters_dismissals(&counters)),
        statistic("open_uploads", core->load.uploads),
        statistic("open_requests", counters.open_requests),
        statistic("queue_bytes", core->load.queued),
        statistic("requests", counters.requests),
        statistic("failed_requests", counters_failures(&counters)),
        statistic("queries", counters.batch_queries.sum),
        statistic("batches", histogram_count(&counters.batch_queries)),
        statistic("batched_requests", counters.batched_requests),
        statistic("device_microseconds", counters.device_time.sum / MICROSECOND),
        statistic("streamed_bytes", streamed),
    };
    Knnd__Counter *pointers[sizeof all / sizeof *all];
    Knnd__Statistics statistics = KNND__STATISTICS__INIT;
    statistics.n_counters = sizeof all / sizeof *all;
    statistics.counters = pointers;
    for (size_t i = 0; i < statistics.n_counters; i++)
        pointers[i] = &all[i];
    return reply_pack(id, false, KNND__REPLY__BODY_STATISTICS, &statistics);
}
