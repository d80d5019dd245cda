/* The compile queue compiles the ops that a load does not, on threads of its own, when a search
 * first needs one. There is one job for each index, op and device, so that a slow compiler holds up
 * no other. Any thread may use it. */
#ifndef DAEMON_CORE_SCHEDULER_COMPILE_QUEUE_H
#define DAEMON_CORE_SCHEDULER_COMPILE_QUEUE_H

#include "daemon/core/catalogue/catalogue.h"

struct compile_waiter {
    /* Called on one of the queue's threads, once any device has the op, or else with an error once
     * all have failed. */
    void (*done)(struct compile_waiter *waiter, const struct error *error);

    /* The queue sets these. */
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

/* Returns false if memory or threads are short. The queue must be cleared even so. */
bool compile_queue_init(struct compile_queue *compiler, device_set devices, uint64_t (*now)(void));

/* Waits for the jobs that it has. */
void compile_queue_clear(struct compile_queue *compiler);

/* Compiles the op on those devices. Returns false if memory is short. Otherwise the waiter, which
 * may be NULL, is called in time, unless it is withdrawn. */
bool compile_queue_add(struct compile_queue *compiler, struct index *index, const struct op *op,
                       device_set devices, struct compile_waiter *waiter);

/* Returns false if the waiter is not waiting. */
bool compile_queue_withdraw(struct compile_queue *compiler, struct compile_waiter *waiter);

#endif
