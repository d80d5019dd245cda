/* A device worker is the thread that keeps one of a device's slots busy. It takes a batch from the
 * work queue, has its searches fill it, runs it, and has them reply. */
#include <stdlib.h>

#include "base/log.h"
#include "daemon/core/queries/search.h"

#define TRIES_PER_DEVICE 2

struct device_worker {
    struct core *core;
    struct health *health; /* of its device */
    struct counters *counters;
    pthread_t thread;
    struct batch_plan plan;
    struct batch_run run;
    uint64_t start;        /* of the run */
    bool is_stopped;       /* the run ended by its heartbeat, and not by a failure */
    max_align_t scratch[]; /* SCRATCH_BYTES, for the handlers */
};

static struct search *search_at(struct list *link)
{
    return CONTAINER_OF(link, struct search, item.link);
}

static void record(struct counters *counters, const struct batch_plan *plan, uint64_t start)
{
    LIST_EACH (link, &plan->items)
        distribution_add(&counters->queue_time, &duration_buckets,
                         start - work_item_at(link)->added);
    distribution_add(&counters->device_time, &duration_buckets, plan->elapsed);
    distribution_add(&counters->batch_queries, &batch_buckets, plan->batch->used.queries);
    counter_add(&counters->batched_requests, plan->batch->used.groups);
}

/* The time that depends on the batch's queries: for an index in chunks, that of the chunk steps. */
static uint64_t search_time(const struct device_worker *worker, uint64_t now)
{
    return worker->run.chunk_steps > 0 ? worker->run.chunk_time : now - worker->start;
}

static bool should_stop(struct device_worker *worker, uint64_t now)
{
    const struct batch_plan *plan = &worker->plan;
    bool any_wanted = false, any_abandoned = false;
    LIST_EACH (link, &plan->items)
        *(work_item_at(link)->is_abandoned ? &any_abandoned : &any_wanted) = true;
    if (!any_wanted)
        return true;
    /* If no time slice ran out, the time went to waiting, which a smaller batch would not mend. */
    if (worker->run.slices == 0 ||
        !batcher_has_overrun(plan, search_time(worker, now), worker->run.chunk_steps) ||
        !(any_abandoned || work_queue_is_blocking(&worker->core->queue, plan)))
        return false;
    batcher_preempt(plan);
    return true;
}

static bool heartbeat(struct batch_run *run, struct error *error)
{
    struct device_worker *worker = CONTAINER_OF(run, struct device_worker, run);
    struct core *core = worker->core;
    uint64_t now = core->now();
    health_begin(worker->health, run->slot, now);
    run->low_latency =
        batcher_wants_low_latency(&core->queue.batcher, &worker->plan, now - worker->start, now);
    worker->is_stopped = should_stop(worker, now);
    if (worker->is_stopped)
        return FAIL(error, ERROR_CANCELLED, "the batch was stopped");
    return (core->monitor.alive & device_bit(run->current)) != 0 ||
           FAIL(error, ERROR_DEVICE, "the device no longer answers");
}

static bool run_batch(struct device_worker *worker, struct error *error)
{
    struct core *core = worker->core;
    struct batch_plan *plan = &worker->plan;
    struct batch_run *run = &worker->run;
    LIST_EACH (link, &plan->items)
        search_at(link)->handler->fill(search_at(link), plan->batch);
    worker->start = core->now();
    *run = (struct batch_run){
        .device_index = plan->index->device_index,
        .device = plan->device,
        .slot = plan->slot,
        .active = plan->active,
        .heartbeat = heartbeat,
        .low_latency = batcher_wants_low_latency(&core->queue.batcher, plan, 0, worker->start),
    };

    health_begin(worker->health, plan->slot, worker->start);
    bool ok = core->engine->run(core->engine, run, error);
    uint64_t end = core->now();
    if (ok) {
        health_record(worker->health, end, NULL);
        plan->elapsed = end - worker->start;
        plan->took_one_slice = run->slices == 0;
        batcher_learn(plan, search_time(worker, end), run->chunk_steps);
        record(worker->counters, plan, worker->start);
    } else if (!worker->is_stopped) {
        health_record(&core->monitor.healths[run->current], end, error);
        log_throttled(LEVEL_ERROR, "searching %s on device %u: %s", plan->index->name, run->current,
                      error->message);
    }
    health_end(worker->health, plan->slot);
    return ok;
}

/* An item that fails on every device must not go round them for ever. */
static bool can_retry_elsewhere(const struct device_worker *worker, struct work_item *item)
{
    device_set others = item->index->placement.devices & ~device_bit(worker->run.current);
    return (others & monitor_healthy(&worker->core->monitor)) != 0 &&
           ++item->failures < TRIES_PER_DEVICE * worker->core->engine->device_count;
}

static void answer(struct device_worker *worker, struct search *search)
{
    const struct query_handler *handler = search->handler;
    struct error error;
    search->item.failures = 0;
    if (handler->verify == NULL || handler->verify(search, &error))
        handler->answer(search, worker->plan.batch, worker->scratch);
    else
        task_fail(&search->task, &error);
}

static void serve(struct device_worker *worker)
{
    struct batch_plan *plan = &worker->plan;
    struct error error;
    bool is_stranded = plan->batch == NULL;
    worker->is_stopped = false;
    bool ok = !is_stranded && run_batch(worker, &error);
    work_queue_finish(&worker->core->queue, plan);

    /* A search that gets neither an answer nor an error is submitted again. Small replies go
     * together. Each large one can be sent while the next is made. */
    struct list completions = EMPTY_LIST(completions);
    LIST_EACH (link, &plan->items) {
        struct search *search = search_at(link);
        list_remove(link);
        search->item.resumed = true;
        if (ok)
            answer(worker, search);
        else if (!is_stranded && !worker->is_stopped && !can_retry_elsewhere(worker, &search->item))
            task_fail(&search->task, &error);
        completions_add(&completions, &search->task);
        if (plan->priority == PRIORITY_BULK)
            completions_post(&completions);
    }
    completions_post(&completions);
}

static void *run(void *context)
{
    struct device_worker *worker = context;
    pthread_setname_np(pthread_self(), "knnd-worker");
    while (work_queue_take(&worker->core->queue, &worker->plan))
        serve(worker);
    return NULL;
}

struct device_worker *device_worker_start(struct core *core, unsigned nth)
{
    struct device_worker *worker = malloc(sizeof *worker + SCRATCH_BYTES);
    if (worker == NULL)
        return NULL;
    worker->core = core;
    worker->plan = (struct batch_plan){.device = nth / ENGINE_SLOTS, .slot = nth % ENGINE_SLOTS};
    worker->health = &core->monitor.healths[worker->plan.device];
    worker->counters = &core->thread_counters[nth];
    if (pthread_create(&worker->thread, NULL, run, worker) != 0) {
        free(worker);
        return NULL;
    }
    return worker;
}

void device_worker_join(struct device_worker *worker)
{
    if (worker == NULL)
        return;
    pthread_join(worker->thread, NULL);
    free(worker);
}
