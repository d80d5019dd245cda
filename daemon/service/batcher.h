/* Coalesces every client's searches into batches. Any thread may use it.
 *
 * Nothing waits for a batch to fill: whoever has a free slot takes what is there. Clients take
 * turns, and each one's searches go in order. A search too large for a batch goes in slices. */
#ifndef DAEMON_SERVICE_BATCHER_H
#define DAEMON_SERVICE_BATCHER_H

#include "daemon/service/catalogue.h"

/* One client's waiting demands. It must outlive them. */
struct line {
    struct list demands;
    struct list in_batcher;
};

/* Queries that want a place in a batch. */
struct demand {
    struct line *line;
    struct index *index;
    struct ask ask; /* for the first of them */
    uint32_t queries;
    bool resumed; /* the rest of a search that has begun, which goes to the front of its line */

    /* Set when it is taken: how many of the queries went, and where they are in the batch. */
    struct {
        uint32_t queries;
        uint32_t pace; /* how many such would fill a batch */
        uint32_t first_result;
        void *coordinates; /* for the taker to fill */
    } slice;

    struct list link;
    bool waiting;
};

struct batcher {
    bool coalesce;
    uint32_t width; /* no batch is cut shorter than this to save time */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list lines; /* those with demands, next to be served first */
    bool closed;
};

void line_init(struct line *line);
void batcher_init(struct batcher *batcher, bool coalesce, uint32_t width);

void batcher_add(struct batcher *batcher, struct demand *demand);

/* Returns false if it was already taken. */
bool batcher_remove(struct batcher *batcher, struct demand *demand);

/* Waits for demands, lays out a batch of one index's, and moves them to `taken`. Returns that
 * index, which the demands keep alive; or NULL once the batcher is closed. */
struct index *batcher_take(struct batcher *batcher, struct batch *batch, struct list *taken);

/* Tells how long the taken demands' batch took, which sizes the next ones like them. */
void batcher_learn(const struct list *taken, uint64_t elapsed);

void batcher_close(struct batcher *batcher);

#endif
