#include "daemon/service/service.h"

#include <stdlib.h>

#include "daemon/service/reply.h"
#include "daemon/service/runner.h"
#include "proto/util/clock.h"
#include "proto/wire.h"

/* Each build uses every core. Several may run so that a small load need not wait for a large. */
#define BUILDERS 4

struct service *service_create(struct engine *engine, uint64_t (*now)(void),
                               const struct service_options *options, struct error *error)
{
    struct service *service = aligned_alloc(alignof(struct service), sizeof *service);
    if (service == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *service = (struct service){
        .options = *options,
        .engine = engine,
        .now = now,
        .started = now(),
        .builders = pool_create(BUILDERS),
        .janitor = pool_create(1),
    };
    catalogue_init(&service->catalogue, engine, service->janitor, options->device_memory,
                   options->max_indexes);
    feed_init(&service->feed, now, options->busy_poll);
    batcher_init(&service->feed.batcher, engine, options->coalesce);

    bool ok = fitter_init(&service->fitter, engine) && service->builders != NULL &&
              service->janitor != NULL;
    for (unsigned slot = 0; ok && slot < ENGINE_SLOTS; slot++) {
        service->runners[slot] = runner_start(service, slot);
        ok = service->runners[slot] != NULL;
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
    for (unsigned slot = 0; slot < ENGINE_SLOTS; slot++)
        runner_join(service->runners[slot]);
    pool_finish(service->builders);
    fitter_clear(&service->fitter);
    catalogue_clear(&service->catalogue);
    pool_finish(service->janitor);
    free(service);
}

struct frame *service_welcome(const struct service *service, uint64_t id)
{
    Knnd__Welcome welcome = KNND__WELCOME__INIT;
    welcome.version = WIRE_VERSION;
    welcome.server = "knnd " KNND_VERSION;
    welcome.device = (char *)service->engine->name;
    welcome.gpu = service->engine->gpu;
    welcome.max_frame = service->options.max_frame;
    welcome.max_k = MAX_K;
    return reply_pack(id, false, KNND__REPLY__BODY_WELCOME, &welcome);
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
    uint32_t indexes;
    uint64_t reserved;
    catalogue_usage(&service->catalogue, &indexes, &reserved);

    Knnd__Counter counters[] = {
        counter("uptime_seconds", (service->now() - service->started) / SECOND),
        counter("indexes", indexes), counter("device_bytes", reserved),
        counter("device_bytes_limit", service->options.device_memory),
#define X(name) counter(#name, service->counters.name),
        COUNTERS(X)
#undef X
    };
    Knnd__Counter *pointers[sizeof counters / sizeof *counters];
    Knnd__Statistics statistics = KNND__STATISTICS__INIT;
    statistics.n_counters = sizeof counters / sizeof *counters;
    statistics.counters = pointers;
    for (size_t i = 0; i < statistics.n_counters; i++)
        pointers[i] = &counters[i];
    return reply_pack(id, false, KNND__REPLY__BODY_STATISTICS, &statistics);
}
