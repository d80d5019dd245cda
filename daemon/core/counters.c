#include "daemon/core/counters.h"

#include <string.h>

#include "base/clock.h"

const struct bucket_bounds duration_buckets = {
    SECOND,
    19,
    {25 * MICROSECOND, 50 * MICROSECOND, 100 * MICROSECOND, 250 * MICROSECOND, 500 * MICROSECOND,
     MILLISECOND, 2500 * MICROSECOND, 5 * MILLISECOND, 10 * MILLISECOND, 25 * MILLISECOND,
     50 * MILLISECOND, 100 * MILLISECOND, 250 * MILLISECOND, 500 * MILLISECOND, SECOND,
     2500 * MILLISECOND, 5 * SECOND, 10 * SECOND, 60 * SECOND},
};

const struct bucket_bounds batch_buckets = {
    1,
    10,
    {1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144},
};

void distribution_add(struct distribution *distribution, const struct bucket_bounds *buckets,
                      uint64_t value)
{
    size_t bucket = 0;
    while (bucket < buckets->count && value > buckets->bounds[bucket])
        bucket++;
    counter_add(&distribution->buckets[bucket], 1);
    counter_add(&distribution->sum, (int64_t)value);
}

uint64_t distribution_count(const struct distribution *distribution)
{
    uint64_t count = 0;
    for (size_t bucket = 0; bucket <= MAX_BOUNDS; bucket++)
        count += distribution->buckets[bucket];
    return count;
}

void counters_sum(struct counters *total, const struct counters *sets, size_t count)
{
    memset(total, 0, sizeof *total);
    for (size_t i = 0; i < count; i++) {
        const counter *from = (const counter *)&sets[i];
        for (size_t at = 0; at < sizeof *total / sizeof(counter); at++)
            counter_add((counter *)total + at, (int64_t)from[at]);
    }
}

static uint64_t sum_failures(const counter by_code[ERROR_CODE_COUNT])
{
    uint64_t failures = 0;
    for (enum error_code code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        failures += by_code[code];
    return failures;
}

uint64_t counters_failures(const struct counters *counters)
{
    uint64_t failures = 0;
    for (enum request_kind kind = 0; kind < REQUEST_KINDS; kind++)
        failures += sum_failures(counters->outcomes[kind]);
    return failures;
}

uint64_t counters_dismissals(const struct counters *counters)
{
    return sum_failures(counters->dismissals);
}
