#include "tests/fuzz/requests/fake_host.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"

/* ---- In place of base/log.c ---- */

void log_at(enum level level, struct throttle *throttle, const char *format, ...)
{
    (void)level, (void)throttle;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
}

/* ---- Pools without threads ---- */

struct pool {
    struct list jobs;
    unsigned threads;
};

static struct pool *create_pool(unsigned threads)
{
    struct pool *pool = malloc(sizeof *pool);
    if (pool != NULL) {
        list_init(&pool->jobs);
        pool->threads = threads;
    }
    return pool;
}

bool host_run_job(struct pool *pool, unsigned nth)
{
    if (list_empty(&pool->jobs))
        return false;
    struct list *link = pool->jobs.next;
    for (unsigned i = 0; i < nth && i + 1 < pool->threads && link->next != &pool->jobs; i++)
        link = link->next;
    struct job *job = CONTAINER_OF(link, struct job, link);
    list_remove(link);
    job->run(job);
    return true;
}

static void finish_pool(struct pool *pool)
{
    while (pool != NULL && host_run_job(pool, 0))
        continue;
    free(pool);
}

/* ---- Device workers ---- */

static bool is_creating;
static void *(*run_worker)(void *worker);
static unsigned busy[MAX_DEVICES];

struct core *host_create_core(struct engine *engine, uint64_t (*now)(void),
                              const struct core_options *options)
{
    is_creating = true;
    struct core *core = core_create(engine, NULL, now, options, &(struct error){0});
    is_creating = false;
    return core;
}

bool host_run_batch(struct core *core, unsigned device)
{
    device_set ready = batcher_ready_for(&core->queue.batcher, core->now());
    if (busy[device] == ENGINE_SLOTS || (ready & device_bit(device)) == 0)
        return false;
    unsigned slot = busy[device]++;
    run_worker(core->workers[device * ENGINE_SLOTS + slot]);
    busy[device]--;
    return true;
}

/* A core's first threads are its workers. Any later one runs to its end at once. */
static void start_thread(void *(*run)(void *context), void *context)
{
    if (is_creating)
        run_worker = run;
    else
        run(context);
}

/* Ends a worker's turn when it comes back for another batch. */
static bool has_served(struct work_queue *queue, struct batch_plan *plan)
{
    bool had_batch = plan->index != NULL;
    batcher_free_slot(&queue->batcher, plan);
    return had_batch;
}

/* ---- Memory ---- */

static unsigned countdown;

void host_fail_allocation(unsigned nth)
{
    countdown = nth;
}

static bool is_short(void)
{
    return countdown > 0 && --countdown == 0;
}

/* ---- What the linker's --wrap sends here ---- */

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl*, bugprone-macro-parentheses) */
#define WRAP(type, name, parameters, ...) \
    type __real_##name parameters;        \
    type __wrap_##name parameters;        \
    type __wrap_##name parameters         \
    {                                     \
        __VA_ARGS__;                      \
    }
#define UNUSED __attribute__((unused))

WRAP(void *, malloc, (size_t size), return is_short() ? NULL : __real_malloc(size))
WRAP(void *, realloc, (void *old, size_t size),
     return is_short() ? NULL : __real_realloc(old, size))
WRAP(struct pool *, pool_create, (unsigned threads), return create_pool(threads))
WRAP(void, pool_submit, (struct pool * pool, struct job *job), list_append(&pool->jobs, &job->link))
WRAP(void, pool_finish, (struct pool * pool), finish_pool(pool))
/* With more threads it would start a real pool, as the linker wraps no call within one file. */
WRAP(bool, parallel_for,
     (const struct parallel_loop *loop, UNUSED unsigned threads, struct error *error),
     return __real_parallel_for(loop, 1, error))
WRAP(int, pthread_create,
     (UNUSED pthread_t * id, UNUSED void *attributes, void *(*run)(void *), void *context),
     start_thread(run, context);
     return 0)
WRAP(bool, work_queue_take, (struct work_queue * queue, struct batch_plan *plan),
     return !has_served(queue, plan) && __real_work_queue_take(queue, plan))

/* Nothing would come meanwhile, and the clock would stand still. */
WRAP(uint64_t, batcher_delay, (struct batcher * batcher, unsigned device, uint64_t now),
     (void)__real_batcher_delay(batcher, device, now);
     return 0)

/* These would now act on the only thread. */
WRAP(int, pthread_join, (UNUSED pthread_t id, UNUSED void **result), return 0)
WRAP(int, pthread_setname_np, (UNUSED pthread_t id, UNUSED const char *name), return 0)
WRAP(int, setpriority, (UNUSED int which, UNUSED unsigned who, UNUSED int niceness), return 0)
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl*, bugprone-macro-parentheses) */
