/* A long loop, shared out among threads. */
#ifndef BASE_PARALLEL_H
#define BASE_PARALLEL_H

#include <stdatomic.h>
#include <stddef.h>

#include "base/error.h"

struct parallel_loop {
    /* `scratch` has `scratch_size` bytes that no other thread uses. */
    bool (*step)(const void *context, size_t number, void *scratch, struct error *error);
    const void *context;
    size_t steps, scratch_size; /* neither is 0 */
    const atomic_bool *cancel;  /* or NULL */
};

/* Each thread takes one run of steps, in order; with one, that is the caller's. Of the steps that
 * fail, the first is reported, however many threads there are. */
bool parallel_for(const struct parallel_loop *loop, unsigned threads, struct error *error);

#endif
