/* Threads that run jobs in the order given, for whatever must not block a loop. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include "base/list.h"

/* Embedded in whatever it works on. The pool forgets it before calling `run`. */
struct job {
    struct list link;
    void (*run)(struct job *job);
};

/* Returns NULL if memory or threads are short. */
struct pool *pool_create(unsigned threads);

/* Any thread may submit, and so may a job. */
void pool_submit(struct pool *pool, struct job *job);

/* Waits for every job, and for those that they submit, then frees the pool. NULL is ignored. */
void pool_finish(struct pool *pool);

#endif
