/* A pool of threads that runs jobs in the order given, and a parallel loop on top of it. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include <stdatomic.h>
#include <stddef.h>

#include "base/error.h"
#include "base/list.h"

/* A job is embedded in whatever it works on. The pool forgets it before calling `run`. */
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

/* ---- Parallel loops ---- */

/* `cancel` may be NULL. */
static inline bool is_cancelled(const atomic_bool *cancel)
{
    return cancel != NULL && atomic_load_explicit(cancel, memory_order_relaxed);
}

struct parallel_loop {
    /* `scratch` has `scratch_size` bytes that no other thread uses. */
    bool (*step)(const void *context, size_t number, void *scratch, struct error *error);
    const void *context;
    size_t steps, scratch_size; /* neither is 0 */
    const atomic_bool *cancel;  /* or NULL */
};

/* Each thread takes one range of steps, in order; with one thread, the caller runs them. The first
 * step that fails is reported, however many threads there are. */
bool parallel_for(const struct parallel_loop *loop, unsigned threads, struct error *error);

#endif
