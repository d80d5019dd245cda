#include "daemon/engine/flush.h"

#include <math.h>
#include <sys/param.h>

/* So that a round's claims cannot overflow their counter. */
#define MOST_IN_A_ROUND (UINT32_MAX / MAX_QUOTA)
/* A round is sized to leave this much room for queries that want more leaves than the last's. */
#define HEADROOM 1.25

/* One round for each query of a list. It takes several, if their pairs do not all fit at once. */
struct sweep {
    cl_mem rows, next_rows;
    cl_uint count, quota;
    double pairs_each; /* to expect */
    cl_uint first;     /* of those that have yet to have theirs */
    cl_uint listed;    /* in `next_rows` */
};

static cl_uint stripes_for(const struct trip *trip)
{
    cl_uint stripes = trip->resident->toolkit.tuning->stripes;
    while (stripes > 1 && (size_t)stripes * trip->resident->shape.leaves > STRIPED_COUNTERS)
        stripes /= 2;
    return stripes;
}

/* Returns the round's tally, or NULL. */
static const struct tally *enlist(const struct trip *trip, const struct sweep *sweep, cl_uint count)
{
    struct slot *slot = trip->slot;
    const struct toolkit *toolkit = &trip->resident->toolkit;
    cl_uint stripes = stripes_for(trip);
    size_t counters =
        sizeof(struct tally) + sizeof(cl_uint) * stripes * trip->resident->shape.leaves;
    bool ok =
        slot_fill(slot, TALLY, 0, counters, trip->error) &&
        trip_launch_search(trip, &toolkit->enlist, count,
                           ARGUMENTS(ARGUMENT(sweep->rows), ARGUMENT(sweep->first), ARGUMENT(count),
                                     ARGUMENT(sweep->quota), ARGUMENT(slot->pair_capacity),
                                     ARGUMENT(stripes), ARGUMENT(slot->device[TALLY]),
                                     ARGUMENT(slot->device[PAIRS]), ARGUMENT(sweep->next_rows),
                                     ARGUMENT(sweep->listed))) &&
        slot_fetch(slot, TALLY, sizeof(struct tally), trip->error) && slot_wait(slot, trip->error);
    return ok ? slot->host[TALLY] : NULL;
}

static bool fill_buffers(const struct trip *trip, size_t pairs)
{
    const struct resident *resident = trip->resident;
    const cl_mem *arrays = trip->slot->device;
    cl_uint stripes = stripes_for(trip);
    return trip_launch(trip, &resident->toolkit.allot, resident->shape.leaves,
                       ARGUMENTS(ARGUMENT(arrays[TALLY]), ARGUMENT(resident->shape.leaves),
                                 ARGUMENT(stripes), ARGUMENT(arrays[JOBS]))) &&
           trip_launch(trip, &resident->toolkit.seat, pairs,
                       ARGUMENTS(ARGUMENT(arrays[TALLY]), ARGUMENT(arrays[PAIRS]),
                                 ARGUMENT(arrays[SEATS]), ARGUMENT(arrays[PAIR_LEAVES])));
}

static bool filter(const struct trip *trip, size_t pairs)
{
    const struct resident *resident = trip->resident;
    const cl_mem *arrays = trip->slot->device;
    return trip_launch_search(
        trip, &resident->toolkit.filter, most_jobs(pairs, resident->shape.leaves),
        ARGUMENTS(ARGUMENT(arrays[TALLY]), ARGUMENT(arrays[JOBS]), ARGUMENT(arrays[SEATS]),
                  ARGUMENT(arrays[MARKS]), ARGUMENT(resident->frames), ARGUMENT(resident->halves)));
}

static bool merge(const struct trip *trip, const struct sweep *sweep, cl_uint count)
{
    const cl_mem *arrays = trip->slot->device;
    return trip_launch_depths(trip, trip->resident->toolkit.merges, count,
                              ARGUMENTS(ARGUMENT(sweep->rows), ARGUMENT(sweep->first),
                                        ARGUMENT(count), ARGUMENT(arrays[PAIR_LEAVES]),
                                        ARGUMENT(arrays[MARKS])));
}

static bool run_sweep(const struct trip *trip, struct sweep *sweep)
{
    size_t capacity = trip->slot->pair_capacity;
    while (sweep->first < sweep->count) {
        double fitting = ceil((double)capacity / fmin(fmax(sweep->pairs_each, 1), sweep->quota));
        cl_uint count = (cl_uint)fmin(fitting, MIN(sweep->count - sweep->first, MOST_IN_A_ROUND));
        const struct tally *tally = enlist(trip, sweep, count);
        if (tally == NULL)
            return false;
        size_t pairs = MIN(tally->claimed, capacity + MAX_QUOTA);
        if (pairs > 0 &&
            !(fill_buffers(trip, pairs) && filter(trip, pairs) && merge(trip, sweep, count)))
            return false;
        sweep->first += count;
        sweep->listed += tally->unfinished;
        sweep->pairs_each = HEADROOM * tally->claimed / count;
    }
    return true;
}

bool flush_run(const struct trip *trip, uint32_t count)
{
    const struct tuning *tuning = trip->resident->toolkit.tuning;
    struct sweep sweep = {
        .rows = trip->slot->device[UNFINISHED],
        .next_rows = trip->slot->device[SUMMONED],
        .count = count,
        .quota = tuning->first_quota,
        .pairs_each = tuning->first_quota,
    };
    /* The nearest leaves tighten a bound most, so the first rounds take few. */
    while (sweep.count > 0) {
        if (!run_sweep(trip, &sweep))
            return false;
        sweep = (struct sweep){
            .rows = sweep.next_rows,
            .next_rows = sweep.rows,
            .count = sweep.listed,
            .quota = MIN(sweep.quota * QUOTA_GROWTH, MAX_QUOTA),
            .pairs_each = sweep.pairs_each * QUOTA_GROWTH,
        };
    }
    return true;
}
