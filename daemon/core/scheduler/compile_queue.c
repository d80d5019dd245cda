#include "daemon/core/scheduler/compile_queue.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"

/* Several, so that an index whose kernels are cached need not wait for another's compiler. */
#define THREADS 4
#define REST_AFTER_FAILURE (2 * SECOND)

struct fitting {
    struct job job;
    struct fitter *fitter;
    struct index *index; /* a reference */
    const struct op *op;
    unsigned device;
    struct list in_fitter;
};

bool fitter_init(struct fitter *fitter, device_set devices, uint64_t (*now)(void))
{
    *fitter = (struct fitter){.now = now, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&fitter->fittings);
    list_init(&fitter->waiters);
    bool ok = true;
    EACH_DEVICE (device, devices) {
        fitter->pools[device] = pool_create(THREADS);
        ok &= fitter->pools[device] != NULL;
    }
    return ok;
}

void fitter_clear(struct fitter *fitter)
{
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        pool_finish(fitter->pools[device]);
}

/* Moves those whose wait it ends to `released`. */
static void finish(struct fitting *fitting, bool ok, struct list *released)
{
    struct fitter *fitter = fitting->fitter;
    pthread_mutex_lock(&fitter->lock);
    list_remove(&fitting->in_fitter);
    LIST_EACH (link, &fitter->waiters) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        if (waiter->index != fitting->index || waiter->op != fitting->op)
            continue;
        waiter->devices = ok ? 0 : waiter->devices & ~device_bit(fitting->device);
        if (waiter->devices == 0) {
            list_remove(link);
            list_append(released, link);
        }
    }
    pthread_mutex_unlock(&fitter->lock);
}

static void fit(struct job *job)
{
    struct fitting *fitting = CONTAINER_OF(job, struct fitting, job);
    struct index *index = fitting->index;
    struct engine *engine = index->catalogue->monitor->engine;
    struct error error;
    bool ok = engine->compile_op(engine, fitting->device, index->device_index, fitting->op, &error);
    if (!ok) {
        index->next_fitting = fitting->fitter->now() + REST_AFTER_FAILURE;
        log_sparingly(LEVEL_ERROR, "searching %s on device %u: %s", index->name, fitting->device,
                      error.message);
    }

    struct list released;
    list_init(&released);
    finish(fitting, ok, &released);
    index_release(index);
    LIST_EACH (link, &released) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        waiter->done(waiter, ok ? NULL : &error);
    }
    free(fitting);
}

/* With the lock held. Returns false if memory is short. */
static bool find_or_start(struct fitter *fitter, struct index *index, const struct op *op,
                          unsigned device)
{
    LIST_EACH (link, &fitter->fittings) {
        const struct fitting *fitting = CONTAINER_OF(link, struct fitting, in_fitter);
        if (fitting->index == index && fitting->op == op && fitting->device == device)
            return true;
    }
    struct fitting *fitting = malloc(sizeof *fitting);
    if (fitting == NULL)
        return false;
    *fitting = (struct fitting){
        .job.run = fit, .fitter = fitter, .index = index, .op = op, .device = device};
    index->references++;
    list_append(&fitter->fittings, &fitting->in_fitter);
    pool_submit(fitter->pools[device], &fitting->job);
    return true;
}

bool fitter_add(struct fitter *fitter, struct index *index, const struct op *op, device_set devices,
                struct waiter *waiter)
{
    bool ok = true;
    pthread_mutex_lock(&fitter->lock);
    EACH_DEVICE (device, devices)
        ok = ok && find_or_start(fitter, index, op, device);
    if (ok && waiter != NULL) {
        waiter->index = index;
        waiter->op = op;
        waiter->devices = devices;
        list_append(&fitter->waiters, &waiter->link);
    }
    pthread_mutex_unlock(&fitter->lock);
    return ok;
}

bool fitter_withdraw(struct fitter *fitter, struct waiter *waiter)
{
    pthread_mutex_lock(&fitter->lock);
    bool was_waiting = waiter->devices != 0;
    waiter->devices = 0;
    if (was_waiting)
        list_remove(&waiter->link);
    pthread_mutex_unlock(&fitter->lock);
    return was_waiting;
}
