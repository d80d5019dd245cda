/* What one thread has counted. Only that thread writes its meter, so counting takes no lock and
 * shares no cache line; any thread may add meters up. */
#ifndef DAEMON_CORE_COUNTERS_H
#define DAEMON_CORE_COUNTERS_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define CACHE_LINE 64
#define MAX_BOUNDS 20

/* What a request is for. Those before TASK_KINDS are tasks. */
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

/* The upper bounds of a histogram's buckets, ascending. */
struct bucket_bounds {
    double unit; /* how many of its values make one second, or one thing */
    size_t count;
    uint64_t bounds[MAX_BOUNDS];
};

extern const struct bucket_bounds duration_buckets, batch_buckets;

struct histogram {
    counter buckets[MAX_BOUNDS + 1]; /* not cumulative; the one after the last bound has no end */
    counter sum;
};

/* Nothing but tallies. */
struct counters {
    /* A loop's. */
    alignas(CACHE_LINE) counter requests;
    counter open_requests;
    counter outcomes[REQUEST_KINDS][OUTCOMES];
    counter dismissals[ERROR_CODE_COUNT]; /* connections that we ended */
    struct histogram request_time[TASK_KINDS];

    /* A worker's. */
    counter batched_requests;
    struct histogram queue_time, device_time, batch_queries;
};

static inline void counter_add(counter *total, int64_t amount)
{
    uint64_t before = atomic_load_explicit(total, memory_order_relaxed);
    atomic_store_explicit(total, before + (uint64_t)amount, memory_order_relaxed);
}

void histogram_add(struct histogram *histogram, const struct bucket_bounds *bounds, uint64_t value);
uint64_t histogram_count(const struct histogram *histogram);

/* Sets `total` to the sum of that many meters. */
void counters_sum(struct counters *total, const struct counters *thread_counters, size_t count);

uint64_t counters_failures(const struct counters *counters); /* of requests */
uint64_t counters_dismissals(const struct counters *counters);

#endif
