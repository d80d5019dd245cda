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

/* What a request is for. Those before PURPOSES_TIMED are tasks. */
enum purpose {
    PURPOSE_QUERY,
    PURPOSE_COMMIT,
    PURPOSE_DROP,
    PURPOSES_TIMED,
    PURPOSE_HELLO = PURPOSES_TIMED,
    PURPOSE_UPLOAD,
    PURPOSE_OTHER,
    PURPOSES,
};

/* A request's outcome is its error's code, or ERROR_NONE, or this if its client went away. */
#define OUTCOME_ABANDONED ERROR_CODE_COUNT
#define OUTCOMES (OUTCOME_ABANDONED + 1)

typedef _Atomic uint64_t counter;

/* The upper bounds of a histogram's buckets, ascending. */
struct scale {
    double unit; /* how many of its values make one second, or one thing */
    size_t count;
    uint64_t bounds[MAX_BOUNDS];
};

extern const struct scale scale_of_durations, scale_of_batches;

struct histogram {
    counter buckets[MAX_BOUNDS + 1]; /* not cumulative; the one after the last bound has no end */
    counter sum;
};

/* Nothing but tallies. */
struct counters {
    /* A loop's. */
    alignas(CACHE_LINE) counter requests;
    counter open_requests;
    counter outcomes[PURPOSES][OUTCOMES];
    counter dismissals[ERROR_CODE_COUNT]; /* connections that we ended */
    struct histogram request_time[PURPOSES_TIMED];

    /* A runner's. */
    counter batched_requests;
    struct histogram queue_time, device_time, batch_queries;
};

static inline void counter_add(counter *total, int64_t amount)
{
    uint64_t before = atomic_load_explicit(total, memory_order_relaxed);
    atomic_store_explicit(total, before + (uint64_t)amount, memory_order_relaxed);
}

void histogram_add(struct histogram *histogram, const struct scale *scale, uint64_t value);
uint64_t histogram_count(const struct histogram *histogram);

/* Sets `total` to the sum of that many meters. */
void counters_sum(struct counters *total, const struct counters *thread_counters, size_t count);

uint64_t counters_failures(const struct counters *counters); /* of requests */
uint64_t counters_dismissals(const struct counters *counters);

#endif
