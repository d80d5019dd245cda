#include "daemon/engine/ops/flush.h"

#include <math.h>
#include <sys/param.h>

/* So that a round's claims cannot overflow their counter. */
#define MOST_IN_A_ROUND (UINT32_MAX / MAX_QUOTA)
/* A round is sized to leave this much room for queries that want more leaves than the last's. */
#define HEADROOM 1.25
/* A merge's queries may read this many times their share of a slice. Most read next to nothing, and
 * a second launch for the few that do not would cost an H100 3%. */
#define MERGE_SHARES 4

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
        slot_read_tally(slot, trip->error);
    return ok ? slot_tally(slot) : NULL;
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

/* No job has more seats than the round has queries. */
static bool filter(const struct trip *trip, size_t pairs, cl_uint queries)
{
    const struct resident *resident = trip->resident;
    const struct costs *costs = &resident->toolkit.tuning->costs;
    const cl_mem *arrays = trip->slot->device;
    double pair = resident->toolkit.filter_kind == FILTER_HALVES ? costs->half_pair : costs->pair;
    double each = (costs->leaf + pair * MIN(queries, JOB_SIZE)) * trip_read_size(trip);
    cl_uint jobs = (cl_uint)most_jobs(pairs, resident->shape.leaves);
    bool ok = true;
    for (cl_uint first = 0, count = 0; ok && first < jobs; first += count) {
        ok = trip_reserve_part(trip, jobs - first, each, &count);
        cl_uint end = first + count;
        ok = ok &&
             trip_launch_search(trip, &resident->toolkit.filter, count,
                                ARGUMENTS(ARGUMENT(arrays[TALLY]), ARGUMENT(first), ARGUMENT(end),
                                          ARGUMENT(arrays[JOBS]), ARGUMENT(arrays[SEATS]),
                                          ARGUMENT(arrays[MARKS]), ARGUMENT(resident->frames),
                                          ARGUMENT(resident->halves)));
    }
    return ok;
}

static bool launch_merge(const struct trip *trip, cl_mem rows, cl_uint first, cl_uint count,
                         cl_uint budget)
{
    const cl_mem *arrays = trip->slot->device;
    return trip_launch_depths(trip, trip->resident->toolkit.merges, count,
                              ARGUMENTS(ARGUMENT(rows), ARGUMENT(first), ARGUMENT(count),
                                        ARGUMENT(budget), ARGUMENT(arrays[TALLY]),
                                        ARGUMENT(arrays[PAIR_LEAVES]), ARGUMENT(arrays[MARKS])));
}

/* Launches until none of those queries has pairs left. The reads are shared among those that do. */
static bool merge_part(const struct trip *trip, cl_mem rows, cl_uint first, cl_uint count)
{
    const struct tally *tally = slot_tally(trip->slot);
    for (cl_uint left = count;;) {
        cl_uint earlier = tally->unmerged;
        cl_uint budget = trip_budget(trip, trip_read_size(trip), (double)left / MERGE_SHARES);
        if (!launch_merge(trip, rows, first, count, budget) ||
            !slot_read_tally(trip->slot, trip->error))
            return false;
        left = tally->unmerged - earlier;
        if (left == 0)
            return true;
        if (!trip_end_slice(trip))
            return false;
    }
}

/* Few octets pass the filter as a rule, but all may. If even those fit a slice, nothing is awaited.
 */
static bool merge(const struct trip *trip, const struct sweep *sweep, cl_uint queries, size_t pairs)
{
    double leaf_size = TILE * trip_read_size(trip);
    if ((double)pairs * leaf_size <= trip_slice(trip))
        return launch_merge(trip, sweep->rows, sweep->first, queries, NO_BUDGET);
    bool ok = true;
    for (cl_uint done = 0, count = 0; ok && done < queries; done += count)
        ok = trip_reserve_part(trip, queries - done, leaf_size, &count) &&
             merge_part(trip, sweep->rows, sweep->first + done, count);
    return ok;
}

static bool run_sweep(const struct trip *trip, struct sweep *sweep)
{
    size_t capacity = trip->slot->pair_capacity;
    uint32_t nodes = MIN(NODES_FOR(sweep->quota), trip->resident->shape.first_leaf);
    double each = nodes * trip_read_size(trip);
    while (sweep->first < sweep->count) {
        double fitting = ceil((double)capacity / fmin(fmax(sweep->pairs_each, 1), sweep->quota));
        cl_uint count = (cl_uint)fmin(fitting, MIN(sweep->count - sweep->first, MOST_IN_A_ROUND));
        const struct tally *tally =
            trip_reserve_part(trip, count, each, &count) ? enlist(trip, sweep, count) : NULL;
        if (tally == NULL)
            return false;
        size_t pairs = MIN(tally->claimed, capacity + MAX_QUOTA);
        if (pairs > 0 && !(fill_buffers(trip, pairs) && filter(trip, pairs, count) &&
                           merge(trip, sweep, count, pairs)))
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
