#include "daemon/engine/walk.h"

#include <assert.h>
#include <sys/param.h>

#include "daemon/engine/budget.h"
#include "daemon/engine/flush.h"
#include "daemon/engine/journey.h"

static bool launch(const struct trip *trip, cl_uint budget, cl_uint resumed)
{
    struct slot *slot = trip->slot;
    bool was_zero = slot->header_is_zero;
    slot->header_is_zero = false;
    return (was_zero || slot_fill(slot, OUTBOX, 0, sizeof(struct batch_header), trip->error)) &&
           trip_launch_depths(trip, trip->resident->toolkit.walks, trip->queries,
                              ARGUMENTS(ARGUMENT(trip->order), ARGUMENT(budget),
                                        ARGUMENT(slot->device[UNFINISHED]), ARGUMENT(resumed)));
}

static uint32_t choose_budget(const struct trip *trip)
{
    const struct resident *resident = trip->resident;
    if (resident->toolkit.filter_kind == FILTER_NONE || trip->path->flushing == CHOICE_NEVER)
        return NO_BUDGET;
    if (trip->path->flushing == CHOICE_ALWAYS)
        return MAX(ONE_LEAF, trip->path->least_budget);
    struct costs costs = resident->toolkit.tuning->costs;
    if (resident->toolkit.filter_kind == FILTER_HALVES)
        costs.pair = costs.half_pair;
    const struct batch_size *all = &trip->slot->batch.used;
    const struct batch_size share = {
        .queries = trip->queries,
        .results = (uint32_t)((uint64_t)all->results * trip->queries / all->queries),
    };
    return budget_for(&costs, &resident->shape, &resident->effort, &share);
}

static bool walk(const struct trip *trip, bool resumed, bool download)
{
    struct slot *slot = trip->slot;
    struct error *error = trip->error;
    enum scalar type = trip->resident->shape.type;
    uint32_t budget = choose_budget(trip);

    /* The walk is likely to finish a batch that has a real budget, and then one copy does. */
    bool hopeful = download && budget != ONE_LEAF;
    if (!launch(trip, budget, resumed) ||
        !(hopeful ? slot_download(slot, type, error)
                  : slot_fetch(slot, OUTBOX, sizeof(struct batch_header), error)) ||
        !slot_wait(slot, error))
        return false;
    uint32_t unfinished = ((const struct batch_header *)slot->host[OUTBOX])->unfinished;
    slot->header_is_zero = unfinished == 0;
    if (unfinished == 0 && (hopeful || !download))
        return true;
    return flush_run(trip, unfinished) &&
           (download ? trip_bring_results(trip) : slot_wait(slot, error));
}

static bool start_at_home(struct trip *visit)
{
    return walk(visit, false, false);
}

static bool resume_abroad(struct trip *visit)
{
    assert(visit->resident->shape.chunked); /* no other tree's walk is compiled to resume */
    return walk(visit, true, false);
}

bool walk_run(struct trip *trip)
{
    if (trip->journey == NULL)
        return walk(trip, false, true);
    /* A query's own chunk gives it a bound, which keeps it out of most others. */
    return journey_pass(trip, CALL_HOME, start_at_home) &&
           journey_pass(trip, CALL_BOUND, resume_abroad) && trip_bring_results(trip);
}

bool walk_on_device(const struct trip *trip)
{
    return walk(trip, false, false);
}
