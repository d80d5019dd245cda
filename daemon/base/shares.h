/* A long loop, shared out among threads. */
#ifndef DAEMON_BASE_SHARES_H
#define DAEMON_BASE_SHARES_H

#include <stdatomic.h>
#include <stddef.h>

#include "daemon/base/error.h"

struct chore {
    /* `scratch` has `scratch_size` bytes that no other thread uses. */
    bool (*step)(const void *context, size_t number, void *scratch, struct error *error);
    const void *context;
    size_t steps, scratch_size; /* neither is 0 */
    const atomic_bool *cancel;  /* or NULL */
};

/* Each thread takes one run of steps, in order; with one, that is the caller's. Of the steps that
 * fail, the first is reported, however many threads there are. */
bool shares_run(const struct chore *chore, unsigned threads, struct error *error);

#endif
