/* The batcher, shared between the loops that add items and the workers that wait for them. */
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
        atomic_uint version; /* what they watch, without the lock */
    } wakeups[MAX_DEVICES];
};

/* The batcher is left for the caller to initialise. */
void work_queue_init(struct work_queue *queue, uint64_t (*now)(void), uint64_t busy_poll);

/* Takes every item of the list. */
void work_queue_add(struct work_queue *queue, struct list *items);

/* Returns false if a worker has it, who is then told that it is abandoned. */
bool work_queue_remove(struct work_queue *queue, struct work_item *item);

/* Tells that the devices' health may have changed. */
void work_queue_wake(struct work_queue *queue);

/* Waits until there is a batch to lay out. `party` comes in as the worker's last, or with only its
 * device and slot. Returns false once the feed is closed. */
bool work_queue_take(struct work_queue *queue, struct batch_plan *plan);

/* As batcher_is_blocking(). */
bool work_queue_is_blocking(struct work_queue *queue, const struct batch_plan *plan);

/* Follows each take, while the party still has its items. */
void work_queue_finish(struct work_queue *queue, const struct batch_plan *plan);

void work_queue_close(struct work_queue *queue);

#endif
