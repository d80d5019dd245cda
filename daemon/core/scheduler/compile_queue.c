#include "daemon/core/scheduler/compile_queue.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"

/* Each device has several, so that an index whose kernels are cached need not wait for another's
 * compiler. */
#define THREADS 4
#define RETRY_DELAY (2 * SECOND)

struct compile_job {
    struct job job;
    struct compile_queue *compiler;
    struct index *index; /* a reference */
    const struct op *op;
    unsigned device;
    struct list link;
};

bool compile_queue_init(struct compile_queue *compiler, device_set devices, uint64_t (*now)(void))
{
    *compiler = (struct compile_queue){.now = now, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&compiler->jobs);
    list_init(&compiler->waiters);
    bool ok = true;
    EACH_DEVICE (device, devices) {
        compiler->pools[device] = pool_create(THREADS);
        ok &= compiler->pools[device] != NULL;
    }
    return ok;
}

void compile_queue_clear(struct compile_queue *compiler)
{
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        pool_finish(compiler->pools[device]);
}

/* Moves the waiters whose wait the job ends to `released`. */
static void finish(struct compile_job *compile, bool ok, struct list *released)
{
    struct compile_queue *compiler = compile->compiler;
    pthread_mutex_lock(&compiler->lock);
    list_remove(&compile->link);
    LIST_EACH (link, &compiler->waiters) {
        struct compile_waiter *waiter = CONTAINER_OF(link, struct compile_waiter, link);
        if (waiter->index != compile->index || waiter->op != compile->op)
            continue;
        waiter->devices = ok ? 0 : waiter->devices & ~device_bit(compile->device);
        if (waiter->devices == 0) {
            list_remove(link);
            list_append(released, link);
        }
    }
    pthread_mutex_unlock(&compiler->lock);
}

static void run_compile(struct job *job)
{
    struct compile_job *compile = CONTAINER_OF(job, struct compile_job, job);
    struct index *index = compile->index;
    struct engine *engine = index_engine(index);
    struct error error;
    bool ok = engine->compile_op(engine, compile->device, index->device_index, compile->op, &error);
    if (!ok) {
        index->next_compile_time = compile->compiler->now() + RETRY_DELAY;
        log_throttled(LEVEL_ERROR, "searching %s on device %u: %s", index->name, compile->device,
                      error.message);
    }

    struct list released = EMPTY_LIST(released);
    finish(compile, ok, &released);
    index_release(index);
    LIST_EACH (link, &released) {
        struct compile_waiter *waiter = CONTAINER_OF(link, struct compile_waiter, link);
        waiter->done(waiter, ok ? NULL : &error);
    }
    free(compile);
}

/* Needs the lock. Returns false if memory is short. */
static bool find_or_start(struct compile_queue *compiler, struct index *index, const struct op *op,
                          unsigned device)
{
    LIST_EACH (link, &compiler->jobs) {
        const struct compile_job *compile = CONTAINER_OF(link, struct compile_job, link);
        if (compile->index == index && compile->op == op && compile->device == device)
            return true;
    }
    struct compile_job *compile = malloc(sizeof *compile);
    if (compile == NULL)
        return false;
    *compile = (struct compile_job){
        .job.run = run_compile, .compiler = compiler, .index = index, .op = op, .device = device};
    index->references++;
    list_append(&compiler->jobs, &compile->link);
    pool_submit(compiler->pools[device], &compile->job);
    return true;
}

bool compile_queue_add(struct compile_queue *compiler, struct index *index, const struct op *op,
                       device_set devices, struct compile_waiter *waiter)
{
    bool ok = true;
    pthread_mutex_lock(&compiler->lock);
    EACH_DEVICE (device, devices)
        ok = ok && find_or_start(compiler, index, op, device);
    if (ok && waiter != NULL) {
        waiter->index = index;
        waiter->op = op;
        waiter->devices = devices;
        list_append(&compiler->waiters, &waiter->link);
    }
    pthread_mutex_unlock(&compiler->lock);
    return ok;
}

bool compile_queue_withdraw(struct compile_queue *compiler, struct compile_waiter *waiter)
{
    pthread_mutex_lock(&compiler->lock);
    bool was_waiting = waiter->devices != 0;
    waiter->devices = 0;
    if (was_waiting)
        list_remove(&waiter->link);
    pthread_mutex_unlock(&compiler->lock);
    return was_waiting;
}
