#include "daemon/service/fitter.h"

#include <stdlib.h>

#include "daemon/base/log.h"

/* Several, so that an index whose kernels are cached need not wait for another's compiler. */
#define THREADS 4

struct fitting {
    struct job job;
    struct fitter *fitter;
    struct index *index; /* a reference */
    enum errand errand;
    struct list in_fitter, waiters;
};

bool fitter_init(struct fitter *fitter)
{
    *fitter = (struct fitter){.pool = pool_create(THREADS), .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&fitter->fittings);
    return fitter->pool != NULL;
}

void fitter_clear(struct fitter *fitter)
{
    pool_finish(fitter->pool);
}

/* Succeeds if any of its devices is equipped, or it has none left to fail. */
static bool equip(struct index *index, enum errand errand, struct error *error)
{
    const struct fleet *fleet = index->catalogue->fleet;
    device_set usable = fleet_usable(fleet, index->placement.devices);
    bool ok = usable == 0;
    EACH_DEVICE (device, usable) {
        if (fleet->engine->equip(fleet->engine, device, index->holding, errand, error))
            ok = true;
        else
            log_sparingly(LEVEL_ERROR, "searching %s on device %u: %s", index->name, device,
                          error->message);
    }
    return ok;
}

static void fit(struct job *job)
{
    struct fitting *fitting = CONTAINER_OF(job, struct fitting, job);
    struct fitter *fitter = fitting->fitter;
    struct error error;
    bool ok = equip(fitting->index, fitting->errand, &error);

    pthread_mutex_lock(&fitter->lock);
    list_remove(&fitting->in_fitter);
    LIST_EACH (link, &fitting->waiters)
        CONTAINER_OF(link, struct waiter, link)->is_waiting = false;
    pthread_mutex_unlock(&fitter->lock);

    index_release(fitting->index);
    LIST_EACH (link, &fitting->waiters) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        waiter->done(waiter, ok ? NULL : &error);
    }
    free(fitting);
}

/* With the lock held. Returns NULL if memory is short. */
static struct fitting *find_or_start(struct fitter *fitter, struct index *index, enum errand errand)
{
    LIST_EACH (link, &fitter->fittings) {
        struct fitting *fitting = CONTAINER_OF(link, struct fitting, in_fitter);
        if (fitting->index == index && fitting->errand == errand)
            return fitting;
    }
    struct fitting *fitting = malloc(sizeof *fitting);
    if (fitting == NULL)
        return NULL;
    *fitting = (struct fitting){.job.run = fit, .fitter = fitter, .index = index, .errand = errand};
    index->references++;
    list_init(&fitting->waiters);
    list_append(&fitter->fittings, &fitting->in_fitter);
    pool_submit(fitter->pool, &fitting->job);
    return fitting;
}

bool fitter_add(struct fitter *fitter, struct index *index, enum errand errand,
                struct waiter *waiter)
{
    pthread_mutex_lock(&fitter->lock);
    struct fitting *fitting = find_or_start(fitter, index, errand);
    waiter->is_waiting = fitting != NULL;
    if (fitting != NULL)
        list_append(&fitting->waiters, &waiter->link);
    pthread_mutex_unlock(&fitter->lock);
    return fitting != NULL;
}

bool fitter_withdraw(struct fitter *fitter, struct waiter *waiter)
{
    pthread_mutex_lock(&fitter->lock);
    bool was_waiting = waiter->is_waiting;
    waiter->is_waiting = false;
    if (was_waiting)
        list_remove(&waiter->link);
    pthread_mutex_unlock(&fitter->lock);
    return was_waiting;
}
