#include "daemon/core/counters.h"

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
