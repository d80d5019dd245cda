/* Equips indexes for the ops that a load does not compile, on threads of its own. There is one
 * job for each index, op and device, so that a slow compiler holds up no other. Any thread may
 * use it. */
#ifndef DAEMON_CORE_SCHEDULER_COMPILE_QUEUE_H
#define DAEMON_CORE_SCHEDULER_COMPILE_QUEUE_H

#include "daemon/core/catalogue/catalogue.h"

struct compile_waiter {
    /* On one of the fitter's threads, once any device is equipped or all have failed. The error is
     * NULL in the first case. */
    void (*done)(struct compile_waiter *waiter, const struct error *error);

    /* The fitter's own. */
    const struct index *index;
    const struct op *op;
    device_set devices; /* that it still waits for */
    struct list link;
};

struct compile_queue {
    struct pool *pools[MAX_DEVICES]; /* so that a device that hangs keeps only its own threads */
    uint64_t (*now)(void);
    pthread_mutex_t lock;
    struct list jobs, waiters;
};

/* Returns false if memory or threads are short. It must be cleared even so. */
bool compile_queue_init(struct compile_queue *compiler, device_set devices, uint64_t (*now)(void));

/* Waits for the jobs that it has. */
void compile_queue_clear(struct compile_queue *compiler);

/* Equips those devices. Returns false if memory is short. Otherwise the waiter, which may be NULL,
 * is told in time, unless it is withdrawn. */
bool compile_queue_add(struct compile_queue *compiler, struct index *index, const struct op *op,
                       device_set devices, struct compile_waiter *waiter);

/* Returns false if it is not waiting. */
bool compile_queue_withdraw(struct compile_queue *compiler, struct compile_waiter *waiter);

#endif
