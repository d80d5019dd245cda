#include "daemon/core/counters.h"

#include <string.h>

#include "base/clock.h"

const struct scale scale_of_durations = {
    SECOND,
    19,
    {25 * MICROSECOND, 50 * MICROSECOND, 100 * MICROSECOND, 250 * MICROSECOND, 500 * MICROSECOND,
     MILLISECOND, 2500 * MICROSECOND, 5 * MILLISECOND, 10 * MILLISECOND, 25 * MILLISECOND,
     50 * MILLISECOND, 100 * MILLISECOND, 250 * MILLISECOND, 500 * MILLISECOND, SECOND,
     2500 * MILLISECOND, 5 * SECOND, 10 * SECOND, 60 * SECOND},
};

const struct scale scale_of_batches = {
    1,
    10,
    {1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144},
};

void histogram_add(struct histogram *histogram, const struct scale *scale, uint64_t value)
{
    size_t bucket = 0;
    while (bucket < scale->count && value > scale->bounds[bucket])
        bucket++;
    tally_add(&histogram->buckets[bucket], 1);
    tally_add(&histogram->sum, (int64_t)value);
}

uint64_t histogram_count(const struct histogram *histogram)
{
    uint64_t count = 0;
    for (size_t bucket = 0; bucket <= MAX_BOUNDS; bucket++)
        count += histogram->buckets[bucket];
    return count;
}

void meter_sum(struct meter *total, const struct meter *meters, size_t count)
{
    memset(total, 0, sizeof *total);
    for (size_t i = 0; i < count; i++) {
        const tally *from = (const tally *)&meters[i];
        for (size_t at = 0; at < sizeof *total / sizeof(tally); at++)
            tally_add((tally *)total + at, (int64_t)from[at]);
    }
}

static uint64_t sum_failures(const tally by_code[ERROR_CODE_COUNT])
{
    uint64_t failures = 0;
    for (enum error_code code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        failures += by_code[code];
    return failures;
}

uint64_t meter_failures(const struct meter *meter)
{
    uint64_t failures = 0;
    for (enum purpose purpose = 0; purpose < PURPOSES; purpose++)
        failures += sum_failures(meter->outcomes[purpose]);
    return failures;
}

uint64_t meter_dismissals(const struct meter *meter)
{
    return sum_failures(meter->dismissals);
}
