#include "daemon/service/runner.h"

#include <stdlib.h>

#include "daemon/base/log.h"
#include "daemon/service/search.h"

struct runner {
    struct service *service;
    unsigned slot;
    struct meter *meter;
    pthread_t thread;
    struct scratch scratch;
};

static void record(struct meter *meter, const struct batch *batch, const struct party *party,
                   uint64_t start, uint64_t elapsed)
{
    LIST_EACH (link, &party->demands)
        histogram_add(&meter->queue_time, &scale_of_durations, start - demand_at(link)->added);
    histogram_add(&meter->device_time, &scale_of_durations, elapsed);
    histogram_add(&meter->batch_queries, &scale_of_batches, batch->used.queries);
    tally_add(&meter->batched_requests, batch->used.asks);
}

static bool run_batch(struct runner *runner, const struct party *party, struct error *error)
{
    struct service *service = runner->service;
    uint64_t start = service->now();
    health_begin(&service->health, runner->slot, start);
    bool ok = service->engine->run(service->engine, runner->slot, party->index->resident, error);
    uint64_t end = service->now();
    health_end(&service->health, runner->slot, end, ok ? NULL : error);
    if (!ok) {
        log_sparingly(LEVEL_ERROR, "searching %s: %s", party->index->name, error->message);
        return false;
    }
    batcher_learn(party, end - start);
    record(runner->meter, service->engine->batches[runner->slot], party, start, end - start);
    return true;
}

static void serve(struct runner *runner, struct batch *batch, struct party *party)
{
    LIST_EACH (link, &party->demands)
        search_fill(demand_at(link), batch);
    struct error error;
    bool ok = run_batch(runner, party, &error);
    feed_finish(&runner->service->feed, party);

    /* Small replies go together. Each large one can be sent while the next is made. */
    struct parcel parcel;
    parcel_init(&parcel);
    LIST_EACH (link, &party->demands) {
        list_remove(link);
        parcel_add(&parcel, ok ? search_answer(demand_at(link), batch, &runner->scratch)
                               : search_fail(demand_at(link), &error));
        if (party->traffic == TRAFFIC_BULK)
            parcel_post(&parcel);
    }
    parcel_post(&parcel);
}

static void *run(void *context)
{
    struct runner *runner = context;
    struct batch *batch = runner->service->engine->batches[runner->slot];
    pthread_setname_np(pthread_self(), "knnd-runner");
    for (struct party party = {0}; feed_take(&runner->service->feed, batch, &party);)
        serve(runner, batch, &party);
    return NULL;
}

struct runner *runner_start(struct service *service, unsigned slot)
{
    struct runner *runner = malloc(sizeof *runner);
    if (runner == NULL)
        return NULL;
    runner->service = service;
    runner->slot = slot;
    runner->meter = &service->meters[slot];
    if (pthread_create(&runner->thread, NULL, run, runner) != 0) {
        free(runner);
        return NULL;
    }
    return runner;
}

void runner_join(struct runner *runner)
{
    if (runner == NULL)
        return;
    pthread_join(runner->thread, NULL);
    free(runner);
}
