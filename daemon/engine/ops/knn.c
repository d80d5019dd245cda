#include "daemon/engine/ops/knn.h"

#include <assert.h>
#include <math.h>
#include <sys/param.h>

#include "daemon/engine/ops/cost_model.h"
#include "daemon/engine/ops/flush.h"
#include "daemon/engine/residency/chunk_scan.h"

/* A launch has so few queries that each has a share of at least this many times the typical reads.
 * More would make launches short, and fewer would have many queries ask for extensions. */
#define LEAST_SHARE 3

/* Some of a batch's queries, to be walked until each ends or stops. */
struct walk_list {
    cl_mem rows; /* NULL for the batch's own order */
    cl_uint count;
    cl_uint start;     /* an enum walk_start */
    cl_mem unfinished; /* for the rows that stop */
};

static bool can_flush(const struct trip *trip)
{
    return trip->resident->toolkit.filter_kind != FILTER_NONE &&
           trip->path->flushing != TRISTATE_NEVER;
}

/* On a GPU, only a flush carries on from a bookmark. A tree without one has few leaves. */
static bool can_stop(const struct trip *trip)
{
    return can_flush(trip) || trip->path->walk == BACKEND_VECTOR;
}

static uint32_t choose_budget(const struct trip *trip)
{
    const struct resident *resident = trip->resident;
    if (!can_flush(trip))
        return NO_BUDGET;
    if (trip->path->flushing == TRISTATE_ALWAYS)
        return MAX(ONE_LEAF, trip->path->least_budget);
    struct costs costs = resident->toolkit.tuning->costs;
    if (resident->toolkit.filter_kind == FILTER_HALVES)
        costs.pair = costs.half_pair;
    const struct batch_size *all = &trip->slot->batch.used;
    const struct batch_size share = {
        .queries = trip->queries,
        .results = (uint32_t)((uint64_t)all->results * trip->queries / all->queries),
    };
    return budget_for(&costs, &resident->shape, &resident->prune_stats, &share);
}

static double least_share(const struct trip *trip, uint32_t budget)
{
    const struct resident *resident = trip->resident;
    if (!can_stop(trip))
        return resident->shape.tiles;
    double typical =
        typical_reads(&resident->shape, &resident->prune_stats, &trip->slot->batch.used);
    double most = fmin(budget, trip_budget(trip, trip_read_size(trip), 1));
    return fmax(fmin(LEAST_SHARE * typical, most), TILE);
}

/* For a launch of so many queries, after others that asked for so many extensions. */
static struct walk_limits limits_for(const struct trip *trip, uint32_t budget, uint32_t queries,
                                     uint32_t extensions)
{
    if (!can_stop(trip))
        return (struct walk_limits){.least = NO_BUDGET};
    double read_size = trip_read_size(trip);
    uint32_t share = trip_budget(trip, read_size, queries);
    return (struct walk_limits){
        .least = MIN(budget, share),
        .budget = budget,
        .share = share,
        .most = trip_budget(trip, read_size, 1),
        .extensions = extensions + (uint32_t)(trip_slice(trip) / read_size / TILE),
    };
}

/* Leaves the header on the host, and with `download` the results so far. */
static bool walk_list(const struct trip *trip, const struct walk_list *list, uint32_t budget,
                      bool download)
{
    struct slot *slot = trip->slot;
    struct error *error = trip->error;
    const struct batch_header *header = slot->host[OUTBOX];
    bool ok = slot->header_is_zero || slot_fill(slot, OUTBOX, 0, sizeof *header, error);
    slot->header_is_zero = false;
    for (cl_uint first = 0, count; ok && first < list->count; first += count) {
        double each = least_share(trip, budget) * trip_read_size(trip);
        if (!trip_reserve_part(trip, list->count - first, each, &count))
            return false;
        const struct walk_limits limits =
            limits_for(trip, budget, count, first > 0 ? header->extensions : 0);
        ok = trip_launch_depths(trip, trip->resident->toolkit.walks, count,
                                ARGUMENTS(ARGUMENT(list->rows), ARGUMENT(first), ARGUMENT(count),
                                          ARGUMENT(limits), ARGUMENT(list->unfinished),
                                          ARGUMENT(list->start))) &&
             (download && first + count == list->count
                  ? slot_download(slot, trip->resident->shape.type, error)
                  : slot_fetch(slot, OUTBOX, sizeof *header, error)) &&
             slot_wait(slot, error);
    }
    slot->header_is_zero = ok && header->unfinished == 0 && header->extensions == 0;
    return ok;
}

static uint32_t unfinished(const struct trip *trip)
{
    return ((const struct batch_header *)trip->slot->host[OUTBOX])->unfinished;
}

/* Finishes the queries in UNFINISHED without a flush. Each list begins a new slice. */
static bool walk_on(const struct trip *trip)
{
    const cl_mem *arrays = trip->slot->device;
    cl_mem rows = arrays[UNFINISHED], next_rows = arrays[SUMMONED];
    while (unfinished(trip) > 0) {
        const struct walk_list list = {rows, unfinished(trip), START_FROM_BOOKMARK, next_rows};
        if (!trip_end_slice(trip) || !walk_list(trip, &list, NO_BUDGET, false))
            return false;
        rows = list.unfinished;
        next_rows = list.rows;
    }
    return true;
}

static bool walk(const struct trip *trip, enum walk_start start, bool download)
{
    const struct walk_list all = {trip->order, trip->queries, start,
                                  trip->slot->device[UNFINISHED]};
    uint32_t budget = choose_budget(trip);

    /* The walk is likely to finish a batch that has a real budget, and then one copy does. */
    bool hopeful = download && budget != ONE_LEAF;
    if (!walk_list(trip, &all, budget, hopeful))
        return false;
    if (unfinished(trip) == 0 && (hopeful || !download))
        return true;
    return (can_flush(trip) ? flush_run(trip, unfinished(trip)) : walk_on(trip)) &&
           (download ? trip_bring_results(trip) : slot_wait(trip->slot, trip->error));
}

static bool start_at_home(struct trip *visit)
{
    return walk(visit, START_AFRESH, false);
}

static bool resume_abroad(struct trip *visit)
{
    assert(visit->resident->shape.chunked); /* no other tree's walk is compiled to resume */
    return walk(visit, START_FROM_RESULTS, false);
}

bool walk_run(struct trip *trip)
{
    if (trip->journey == NULL)
        return walk(trip, START_AFRESH, true);
    /* A query's own chunk gives it a bound, which keeps it out of most others. */
    return journey_pass(trip, CALL_HOME, start_at_home) &&
           journey_pass(trip, CALL_BOUND, resume_abroad) && trip_bring_results(trip);
}

bool walk_on_device(const struct trip *trip)
{
    return walk(trip, START_AFRESH, false);
}
