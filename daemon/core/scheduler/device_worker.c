#include "daemon/core/scheduler/device_worker.h"

#include <stdlib.h>

#include "base/log.h"
#include "daemon/core/queries/search.h"

#define TRIES_PER_DEVICE 2

struct runner {
    struct core *core;
    struct health *health; /* of its device */
    struct counters *counters;
    pthread_t thread;
    struct party party;
    struct batch_run run;
    uint64_t start;  /* of that */
    bool is_stopped; /* by its heartbeat, and not by a failure */
    struct scratch scratch;
};

static void record(struct counters *counters, const struct party *party, uint64_t start)
{
    LIST_EACH (link, &party->demands)
        histogram_add(&counters->queue_time, &scale_of_durations, start - demand_at(link)->added);
    histogram_add(&counters->device_time, &scale_of_durations, party->elapsed);
    histogram_add(&counters->batch_queries, &scale_of_batches, party->batch->used.queries);
    counter_add(&counters->batched_requests, party->batch->used.groups);
}

/* The time that tells of the batch's queries: among chunks, that of its visits. */
static uint64_t search_time(const struct runner *runner, uint64_t now)
{
    return runner->run.chunk_steps > 0 ? runner->run.chunk_time : now - runner->start;
}

static bool should_stop(struct runner *runner, uint64_t now)
{
    const struct party *party = &runner->party;
    bool any_wanted = false, any_abandoned = false;
    LIST_EACH (link, &party->demands)
        *(demand_at(link)->is_abandoned ? &any_abandoned : &any_wanted) = true;
    if (!any_wanted)
        return true;
    /* Without a used-up slice, the time went to waiting, which a smaller batch would not mend. */
    if (runner->run.slices == 0 ||
        !batcher_has_overrun(party, search_time(runner, now), runner->run.chunk_steps) ||
        !(any_abandoned || work_queue_is_in_the_way(&runner->core->queue, party)))
        return false;
    batcher_preempt(party);
    return true;
}

static bool heartbeat(struct batch_run *run, struct error *error)
{
    struct runner *runner = CONTAINER_OF(run, struct runner, run);
    struct core *core = runner->core;
    uint64_t now = core->now();
    health_begin(runner->health, run->slot, now);
    run->low_latency =
        batcher_wants_brief_slices(&core->queue.batcher, &runner->party, now - runner->start, now);
    runner->is_stopped = should_stop(runner, now);
    if (runner->is_stopped)
        return FAIL(error, ERROR_CANCELLED, "the batch was stopped");
    return (core->monitor.alive & device_bit(run->current)) != 0 ||
           FAIL(error, ERROR_DEVICE, "the device no longer answers");
}

static bool run_batch(struct runner *runner, struct error *error)
{
    struct core *core = runner->core;
    struct party *party = &runner->party;
    struct batch_run *run = &runner->run;
    LIST_EACH (link, &party->demands)
        search_fill(demand_at(link), party->batch);
    runner->start = core->now();
    *run = (struct batch_run){
        .device_index = party->index->device_index,
        .device = party->device,
        .slot = party->slot,
        .active = party->active,
        .heartbeat = heartbeat,
        .low_latency = batcher_wants_brief_slices(&core->queue.batcher, party, 0, runner->start),
    };

    health_begin(runner->health, party->slot, runner->start);
    bool ok = core->engine->run(core->engine, run, error);
    uint64_t end = core->now();
    if (ok) {
        health_note(runner->health, end, NULL);
        party->elapsed = end - runner->start;
        party->took_one_slice = run->slices == 0;
        batcher_learn(party, search_time(runner, end), run->chunk_steps);
        record(runner->counters, party, runner->start);
    } else if (!runner->is_stopped) {
        health_note(&core->monitor.healths[run->current], end, error);
        log_sparingly(LEVEL_ERROR, "searching %s on device %u: %s", party->index->name,
                      run->current, error->message);
    }
    health_end(runner->health, party->slot);
    return ok;
}

/* Something that fails on every device must not go round them for ever. */
static bool has_other_hope(const struct runner *runner, struct demand *demand)
{
    device_set others = demand->index->placement.devices & ~device_bit(runner->run.current);
    return (others & monitor_healthy(&runner->core->monitor)) != 0 &&
           ++demand->failures < TRIES_PER_DEVICE * runner->core->engine->device_count;
}

static void serve(struct runner *runner)
{
    struct party *party = &runner->party;
    struct error error;
    bool is_stranded = party->batch == NULL;
    runner->is_stopped = false;
    bool ok = !is_stranded && run_batch(runner, &error);
    work_queue_finish(&runner->core->queue, party);

    /* Small replies go together. Each large one can be sent while the next is made. */
    struct parcel parcel;
    parcel_init(&parcel);
    LIST_EACH (link, &party->demands) {
        struct demand *demand = demand_at(link);
        bool again = !ok && (is_stranded || runner->is_stopped || has_other_hope(runner, demand));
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
    while (work_queue_take(&runner->core->queue, &runner->party))
        serve(runner);
    return NULL;
}

struct runner *runner_start(struct core *core, unsigned nth)
{
    struct runner *runner = malloc(sizeof *runner);
    if (runner == NULL)
        return NULL;
    runner->core = core;
    runner->party = (struct party){.device = nth / ENGINE_SLOTS, .slot = nth % ENGINE_SLOTS};
    runner->health = &core->monitor.healths[runner->party.device];
    runner->counters = &core->thread_counters[nth];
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
