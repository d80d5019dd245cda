/* The batcher, shared between the loops that add demands and the runners that wait for them. */
#ifndef DAEMON_CORE_SCHEDULER_WORK_QUEUE_H
#define DAEMON_CORE_SCHEDULER_WORK_QUEUE_H

#include "daemon/core/scheduler/batcher.h"

struct feed {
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
void feed_init(struct feed *feed, uint64_t (*now)(void), uint64_t busy_poll);

/* Takes every demand of the list. */
void feed_add(struct feed *feed, struct list *demands);

/* Returns false if a runner has it, who is then told that it is abandoned. */
bool feed_remove(struct feed *feed, struct demand *demand);

/* Tells that the devices' health may have changed. */
void feed_review(struct feed *feed);

/* Waits until there is a batch to lay out. `party` comes in as the runner's last, or with only its
 * device and slot. Returns false once the feed is closed. */
bool feed_take(struct feed *feed, struct party *party);

/* As batcher_is_in_the_way(). */
bool feed_is_in_the_way(struct feed *feed, const struct party *party);

/* Follows each take, while the party still has its demands. */
void feed_finish(struct feed *feed, const struct party *party);

void feed_close(struct feed *feed);

#endif
