#include "daemon/service/runner.h"

#include <stdlib.h>

#include "daemon/base/log.h"
#include "daemon/service/search.h"

struct runner {
    struct service *service;
    unsigned slot;
    pthread_t thread;
    struct search_scratch scratch;
};

static struct demand *demand_at(struct list *link)
{
    return CONTAINER_OF(link, struct demand, link);
}

static void run_batch(struct runner *runner, struct index *index, struct list *demands)
{
    struct service *service = runner->service;
    struct batch *batch = service->engine->batches[runner->slot];
    LIST_EACH (link, demands)
        search_fill(demand_at(link));

    struct error error;
    uint64_t start = service->now();
    bool ok = service->engine->run(service->engine, runner->slot, index->resident, &error);
    uint64_t elapsed = service->now() - start;

    if (ok) {
        batcher_learn(demands, elapsed);
        service->counters.batches++;
        service->counters.batched_requests += batch->used.asks;
        service->counters.queries += batch->used.queries;
        service->counters.device_microseconds += elapsed / 1000;
    } else {
        log_error("searching %s: %s", index->name, error.message);
    }

    LIST_EACH (link, demands) {
        list_remove(link);
        if (ok)
            search_answer(demand_at(link), batch, &runner->scratch);
        else
            search_fail(demand_at(link), &error);
    }
}

static void *run(void *context)
{
    struct runner *runner = context;
    struct service *service = runner->service;
    struct batch *batch = service->engine->batches[runner->slot];
    struct list demands;
    list_init(&demands);
    for (struct index *index; (index = batcher_take(&service->batcher, batch, &demands)) != NULL;)
        run_batch(runner, index, &demands);
    return NULL;
}

struct runner *runner_start(struct service *service, unsigned slot)
{
    struct runner *runner = malloc(sizeof *runner);
    if (runner == NULL)
        return NULL;
    runner->service = service;
    runner->slot = slot;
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
