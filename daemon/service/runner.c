#include "daemon/service/runner.h"

#include <stdlib.h>

#include "daemon/base/log.h"
#include "daemon/service/search.h"

#define TRIES_PER_DEVICE 2

struct runner {
    struct service *service;
    struct health *health; /* of its device */
    struct meter *meter;
    pthread_t thread;
    struct party party;
    struct run run;
    struct scratch scratch;
};

static void record(struct meter *meter, const struct party *party, uint64_t start)
{
    LIST_EACH (link, &party->demands)
        histogram_add(&meter->queue_time, &scale_of_durations, start - demand_at(link)->added);
    histogram_add(&meter->device_time, &scale_of_durations, party->elapsed);
    histogram_add(&meter->batch_queries, &scale_of_batches, party->batch->used.queries);
    tally_add(&meter->batched_requests, party->batch->used.asks);
}

static bool carry_on(struct run *run, unsigned device)
{
    struct runner *runner = CONTAINER_OF(run, struct runner, run);
    health_begin(runner->health, run->slot, runner->service->now());
    return (runner->service->fleet.alive & device_bit(device)) != 0;
}

static bool run_batch(struct runner *runner, struct error *error)
{
    struct service *service = runner->service;
    struct party *party = &runner->party;
    struct run *run = &runner->run;
    LIST_EACH (link, &party->demands)
        search_fill(demand_at(link), party->batch);
    *run = (struct run){
        .holding = party->index->holding,
        .device = party->device,
        .slot = party->slot,
        .servers = party->servers,
        .stint = party->stint,
        .carry_on = carry_on,
    };

    uint64_t start = service->now();
    health_begin(runner->health, party->slot, start);
    bool ok = service->engine->run(service->engine, run, error);
    uint64_t end = service->now();
    health_note(ok ? runner->health : &service->fleet.healths[run->culprit], end,
                ok ? NULL : error);
    health_end(runner->health, party->slot);
    if (!ok) {
        log_sparingly(LEVEL_ERROR, "searching %s on device %u: %s", party->index->name,
                      run->culprit, error->message);
        return false;
    }
    party->elapsed = end - start;
    batcher_learn(party, run->visits > 0 ? run->visiting : party->elapsed, run->visits);
    record(runner->meter, party, start);
    return true;
}

/* Something that fails on every device must not go round them for ever. */
static bool has_other_hope(const struct runner *runner, struct demand *demand)
{
    device_set others = demand->index->placement.devices & ~device_bit(runner->run.culprit);
    return (others & fleet_well(&runner->service->fleet)) != 0 &&
           ++demand->failures < TRIES_PER_DEVICE * runner->service->engine->device_count;
}

static void serve(struct runner *runner)
{
    struct party *party = &runner->party;
    struct error error;
    bool is_stranded = party->batch == NULL;
    bool ok = !is_stranded && run_batch(runner, &error);
    feed_finish(&runner->service->feed, party);

    /* Small replies go together. Each large one can be sent while the next is made. */
    struct parcel parcel;
    parcel_init(&parcel);
    LIST_EACH (link, &party->demands) {
        struct demand *demand = demand_at(link);
        bool again = !ok && (is_stranded || has_other_hope(runner, demand));
        list_remove(link);
        parcel_add(&parcel, ok      ? search_answer(demand, party->batch, &runner->scratch)
                            : again ? search_again(demand)
                                    : search_fail(demand, &error));
        if (party->traffic == TRAFFIC_BULK)
            parcel_post(&parcel);
    }
    parcel_post(&parcel);
}

static void *run(void *context)
{
    struct runner *runner = context;
    pthread_setname_np(pthread_self(), "knnd-runner");
    while (feed_take(&runner->service->feed, &runner->party))
        serve(runner);
    return NULL;
}

struct runner *runner_start(struct service *service, unsigned nth)
{
    struct runner *runner = malloc(sizeof *runner);
    if (runner == NULL)
        return NULL;
    runner->service = service;
    runner->party = (struct party){.device = nth / ENGINE_SLOTS, .slot = nth % ENGINE_SLOTS};
    runner->health = &service->fleet.healths[runner->party.device];
    runner->meter = &service->meters[nth];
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
