/* Equips indexes for the errands that a load does not compile, on threads of its own. Only the
 * searches that need the same errand of the same index wait, and they share one job. Any thread may
 * use it. */
#ifndef DAEMON_SERVICE_FITTER_H
#define DAEMON_SERVICE_FITTER_H

#include "daemon/service/catalogue.h"

struct waiter {
    /* On one of the fitter's threads. The error is NULL if all went well. */
    void (*done)(struct waiter *waiter, const struct error *error);
    struct list link;
    bool is_waiting;
};

struct fitter {
    struct pool *pool;
    pthread_mutex_t lock;
    struct list fittings;
};

/* Returns false if memory or threads are short. It must be cleared even so. */
bool fitter_init(struct fitter *fitter);

/* Waits for the jobs that it has. */
void fitter_clear(struct fitter *fitter);

/* Returns false if memory is short. Otherwise `done` is called, unless the waiter is withdrawn. */
bool fitter_add(struct fitter *fitter, struct index *index, enum errand errand,
                struct waiter *waiter);

/* Returns false if it is not waiting. */
bool fitter_withdraw(struct fitter *fitter, struct waiter *waiter);

#endif
