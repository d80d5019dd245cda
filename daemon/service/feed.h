/* The batcher, shared between the loops that add demands and the runners that wait for them. */
#ifndef DAEMON_SERVICE_FEED_H
#define DAEMON_SERVICE_FEED_H

#include "daemon/service/batcher.h"

struct feed {
    uint64_t (*now)(void);
    uint64_t busy_poll; /* how long a runner looks for work before it sleeps */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct batcher batcher;
    unsigned pollers;
    bool closed;
    atomic_uint news; /* what they watch, without the lock */
};

/* The batcher is left for the caller to initialise. */
void feed_init(struct feed *feed, uint64_t (*now)(void), uint64_t busy_poll);

/* Takes every demand of the list. */
void feed_add(struct feed *feed, struct list *demands);

/* Returns false if a runner has it. */
bool feed_remove(struct feed *feed, struct demand *demand);

/* Waits until there is a batch to lay out. `party` comes in as the runner's last, or zeroed.
 * Returns false once the feed is closed. */
bool feed_take(struct feed *feed, struct batch *batch, struct party *party);

/* Follows each take, while the party still has its demands. */
void feed_finish(struct feed *feed, const struct party *party);

void feed_close(struct feed *feed);

#endif
