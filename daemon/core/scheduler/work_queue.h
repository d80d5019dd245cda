/* The work queue: the batcher behind a lock, between the event loops that add work items and the
 * device workers that wait for batches. */
#ifndef DAEMON_CORE_SCHEDULER_WORK_QUEUE_H
#define DAEMON_CORE_SCHEDULER_WORK_QUEUE_H

#include "daemon/core/scheduler/batcher.h"

struct work_queue {
    uint64_t (*now)(void);
    uint64_t busy_poll; /* how long a worker looks for work before it sleeps */
    pthread_mutex_t lock;
    struct batcher batcher;
    bool closed;
    device_set polling;

    /* For each device's workers. */
    struct wakeup {
        pthread_cond_t cond;
        unsigned pollers;
        atomic_uint version; /* what the pollers watch, without the lock */
    } wakeups[MAX_DEVICES];
};

/* The batcher is left for the caller to initialise. */
void work_queue_init(struct work_queue *queue, uint64_t (*now)(void), uint64_t busy_poll);

/* Takes every item of the list. */
void work_queue_add(struct work_queue *queue, struct list *items);

/* Returns false if a worker has the item, which is then marked as abandoned. */
bool work_queue_remove(struct work_queue *queue, struct work_item *item);

/* Wakes any workers that have work, as they may after a change in the devices' health. */
void work_queue_wake(struct work_queue *queue);

/* Waits until there is a batch, and lays it out. `plan` comes in as the worker's last, or with only
 * its device and slot. Returns false once the queue is closed. */
bool work_queue_take(struct work_queue *queue, struct batch_plan *plan);

/* batcher_is_blocking(), under the lock. */
bool work_queue_is_blocking(struct work_queue *queue, const struct batch_plan *plan);

/* Follows each take, while the plan still has its items. */
void work_queue_finish(struct work_queue *queue, const struct batch_plan *plan);

void work_queue_close(struct work_queue *queue);

/* ---- Device workers: a thread for each slot, which serves batches from the queue ---- */

struct core;

/* Workers are numbered through all devices. Returns NULL if memory or threads are short. */
struct device_worker *device_worker_start(struct core *core, unsigned nth);

/* Returns once the queue is closed, and frees the worker. NULL is ignored. */
void device_worker_join(struct device_worker *worker);

#endif
