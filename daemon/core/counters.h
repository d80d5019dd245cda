/* Counters for metrics. Each thread writes only its own set, so counting takes no lock and shares
 * no cache line; any thread may add the sets up. */
#ifndef DAEMON_CORE_COUNTERS_H
#define DAEMON_CORE_COUNTERS_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define CACHE_LINE 64
#define MAX_BOUNDS 20

/* The kinds before TASK_KINDS are tasks, and are timed. */
enum request_kind {
    REQUEST_QUERY,
    REQUEST_COMMIT,
    REQUEST_DROP,
    TASK_KINDS,
    REQUEST_HELLO = TASK_KINDS,
    REQUEST_UPLOAD,
    REQUEST_OTHER,
    REQUEST_KINDS,
};

/* A request's outcome is its error's code, or ERROR_NONE, or this if its client went away. */
#define OUTCOME_ABANDONED ERROR_CODE_COUNT
#define OUTCOMES (OUTCOME_ABANDONED + 1)

typedef _Atomic uint64_t counter;

/* The upper bounds of a distribution's buckets, ascending. */
struct bucket_bounds {
    double unit; /* how many of its values make one second, or one thing */
    size_t count;
    uint64_t bounds[MAX_BOUNDS];
};

extern const struct bucket_bounds duration_buckets, batch_buckets;

/* What Prometheus calls a histogram. */
struct distribution {
    counter buckets[MAX_BOUNDS + 1]; /* not cumulative; the one after the last bound has no end */
    counter sum;
};

/* It must hold nothing but counters, as core_read_counters() adds it up as an array. */
struct counters {
    /* An event loop writes these. */
    alignas(CACHE_LINE) counter requests;
    counter open_requests;
    counter outcomes[REQUEST_KINDS][OUTCOMES];
    counter dismissals[ERROR_CODE_COUNT]; /* connections that the server ended */
    struct distribution request_time[TASK_KINDS];

    /* A device worker writes these. */
    counter batched_requests;
    struct distribution queue_time, device_time, batch_queries;
};

static inline void counter_add(counter *total, int64_t amount)
{
    uint64_t before = atomic_load_explicit(total, memory_order_relaxed);
    atomic_store_explicit(total, before + (uint64_t)amount, memory_order_relaxed);
}

void distribution_add(struct distribution *distribution, const struct bucket_bounds *buckets,
                      uint64_t value);

#endif
