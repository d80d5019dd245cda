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

typedef _Atomic uint64_t tally;

/* The upper bounds of a histogram's buckets, ascending. */
struct scale {
    double unit; /* how many of its values make one second, or one thing */
    size_t count;
    uint64_t bounds[MAX_BOUNDS];
};

extern const struct scale scale_of_durations, scale_of_batches;

struct histogram {
    tally buckets[MAX_BOUNDS + 1]; /* not cumulative; the one after the last bound has no end */
    tally sum;
};

/* Nothing but tallies. */
struct meter {
    /* A loop's. */
    alignas(CACHE_LINE) tally requests;
    tally open_requests;
    tally outcomes[PURPOSES][OUTCOMES];
    tally dismissals[ERROR_CODE_COUNT]; /* connections that we ended */
    struct histogram request_time[PURPOSES_TIMED];

    /* A runner's. */
    tally batched_requests;
    struct histogram queue_time, device_time, batch_queries;
};

static inline void tally_add(tally *counter, int64_t amount)
{
    uint64_t before = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, before + (uint64_t)amount, memory_order_relaxed);
}

void histogram_add(struct histogram *histogram, const struct scale *scale, uint64_t value);
uint64_t histogram_count(const struct histogram *histogram);

/* Sets `total` to the sum of that many meters. */
void meter_sum(struct meter *total, const struct meter *meters, size_t count);

uint64_t meter_failures(const struct meter *meter); /* of requests */
uint64_t meter_dismissals(const struct meter *meter);

#endif
