#include "daemon/core/core.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/server/protobuf/reply.h"
#include "daemon/core/scheduler/device_worker.h"

/* Each build uses every core. Several may run so that a small load need not wait for a large. */
#define BUILDERS 4

static size_t meter_count(const struct engine *engine, const struct service_options *options)
{
    return engine->device_count * ENGINE_SLOTS + options->loops;
}

struct service *service_create(struct engine *engine, struct store *store, uint64_t (*now)(void),
                               const struct service_options *options, struct error *error)
{
    size_t meters = meter_count(engine, options) * sizeof(struct meter);
    struct service *service = aligned_alloc(alignof(struct service), sizeof *service + meters);
    if (service == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *service = (struct service){
        .options = *options,
        .engine = engine,
        .store = store,
        .now = now,
        .started = now(),
        .builders = pool_create(BUILDERS),
        .janitor = pool_create(1),
        .clerk = pool_create(1),
    };
    memset(service->meters, 0, meters);
    bool ok = fleet_init(&service->fleet, engine, now, &options->health);
    catalogue_init(&service->catalogue, &service->fleet, service->janitor);
    feed_init(&service->feed, now, options->busy_poll);
    batcher_init(&service->feed.batcher, &service->fleet, options->coalesce);

    ok &= service->builders != NULL && service->janitor != NULL && service->clerk != NULL;
    ok &= fitter_init(&service->fitter, engine_devices(engine), now);
    for (unsigned nth = 0; ok && nth < service_runner_count(service); nth++) {
        service->runners[nth] = runner_start(service, nth);
        ok = service->runners[nth] != NULL;
    }
    if (!ok) {
        service_destroy(service);
        error_set(error, ERROR_NO_MEMORY, "the host has no room for the server's threads");
        return NULL;
    }
    return service;
}

void service_destroy(struct service *service)
{
    if (service == NULL)
        return;
    feed_close(&service->feed);
    for (unsigned nth = 0; nth < service_runner_count(service); nth++)
        runner_join(service->runners[nth]);
    pool_finish(service->builders);
    pool_finish(service->clerk);
    fleet_clear(&service->fleet);
    fitter_clear(&service->fitter);
    catalogue_clear(&service->catalogue);
    pool_finish(service->janitor);
    free(service);
}

void service_limit(struct service *service, const struct limits *limits)
{
    struct claim memory = {.host = limits->host_memory};
    EACH_DEVICE (device, engine_devices(service->engine)) {
        const struct device_caps *caps = &service->engine->devices[device];
        bool applies = limits->device_memory != 0 && limits->device_memory <= caps->total_memory;
        memory.devices[device] = applies ? limits->device_memory : caps->memory;
    }
    catalogue_limit(&service->catalogue, &memory, limits->max_indexes);
}

bool service_supports(const struct service *service, const struct space *space, struct error *error)
{
    bool supports = space->type == SCALAR_F32;
    EACH_DEVICE (device, engine_devices(service->engine))
        supports |= service->engine->devices[device].has_f64;
    return supports ||
           FAIL(error, ERROR_UNSUPPORTED, "%s has no float64: %s", service->engine->name,
                space->metric == METRIC_SPHERE ? "the sphere metric needs it"
                                               : "load the points as f32");
}

void service_read_meters(const struct service *service, struct meter *total)
{
    meter_sum(total, service->meters, meter_count(service->engine, &service->options));
}

static Knnd__Counter counter(char *name, uint64_t value)
{
    Knnd__Counter result = KNND__COUNTER__INIT;
    result.name = name;
    result.value = value;
    return result;
}

struct frame *service_statistics(struct service *service, uint64_t id)
{
    struct census census = catalogue_census(&service->catalogue);
    struct meter meter;
    service_read_meters(service, &meter);
    const struct engine *engine = service->engine;
    uint64_t streamed = 0;
    EACH_DEVICE (device, engine_devices(engine))
        streamed += engine->devices[device].streamed;

    /* docs/monitoring.md explains each. */
    Knnd__Counter counters[] = {
        counter("uptime_seconds", (service->now() - service->started) / SECOND),
        counter("indexes", census.indexes),
        counter("temporary_indexes", census.temporaries),
        counter("refused_files", census.refusals),
        counter("devices", engine->device_count),
        counter("healthy_devices", (unsigned)__builtin_popcount(fleet_well(&service->fleet))),
        counter("device_bytes", claim_on_devices(&census.ledger.taken)),
        counter("device_limit_bytes", claim_on_devices(&census.ledger.limit)),
        counter("host_bytes", census.ledger.taken.host),
        counter("host_limit_bytes", census.ledger.limit.host),
        counter("connections", service->load.connections),
        counter("connections_dismissed", meter_dismissals(&meter)),
        counter("open_uploads", service->load.uploads),
        counter("open_requests", meter.open_requests),
        counter("queue_bytes", service->load.queued),
        counter("requests", meter.requests),
        counter("failed_requests", meter_failures(&meter)),
        counter("queries", meter.batch_queries.sum),
        counter("batches", histogram_count(&meter.batch_queries)),
        counter("batched_requests", meter.batched_requests),
        counter("device_microseconds", meter.device_time.sum / MICROSECOND),
        counter("streamed_bytes", streamed),
    };
    Knnd__Counter *pointers[sizeof counters / sizeof *counters];
    Knnd__Statistics statistics = KNND__STATISTICS__INIT;
    statistics.n_counters = sizeof counters / sizeof *counters;
    statistics.counters = pointers;
    for (size_t i = 0; i < statistics.n_counters; i++)
        pointers[i] = &counters[i];
    return reply_pack(id, false, KNND__REPLY__BODY_STATISTICS, &statistics);
}
