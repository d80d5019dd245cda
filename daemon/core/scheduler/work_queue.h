/* The batcher, shared between the loops that add demands and the runners that wait for them. */
#ifndef DAEMON_CORE_SCHEDULER_WORK_QUEUE_H
#define DAEMON_CORE_SCHEDULER_WORK_QUEUE_H

#include "daemon/core/scheduler/batcher.h"

struct work_queue {
    uint64_t (*now)(void);
    uint64_t busy_poll; /* how long a runner looks for work before it sleeps */

    pthread_mutex_t lock;
    struct batcher batcher;
    bool closed;
    device_set polling;
    /* For each device's runners. */
    struct bell {
        pthread_cond_t rung;
        unsigned pollers;
        atomic_uint news; /* what they watch, without the lock */
    } bells[MAX_DEVICES];
};

/* The batcher is left for the caller to initialise. */
void work_queue_init(struct work_queue *queue, uint64_t (*now)(void), uint64_t busy_poll);

/* Takes every demand of the list. */
void work_queue_add(struct work_queue *queue, struct list *demands);

/* Returns false if a runner has it, who is then told that it is abandoned. */
bool work_queue_remove(struct work_queue *queue, struct demand *demand);

/* Tells that the devices' health may have changed. */
void work_queue_wake(struct work_queue *queue);

/* Waits until there is a batch to lay out. `party` comes in as the runner's last, or with only its
 * device and slot. Returns false once the feed is closed. */
bool work_queue_take(struct work_queue *queue, struct party *party);

/* As batcher_is_in_the_way(). */
bool work_queue_is_in_the_way(struct work_queue *queue, const struct party *party);

/* Follows each take, while the party still has its demands. */
void work_queue_finish(struct work_queue *queue, const struct party *party);

void work_queue_close(struct work_queue *queue);

#endif
