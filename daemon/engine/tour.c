#include "daemon/engine/tour.h"

#include <sys/param.h>

#include "daemon/engine/route.h"

/* A narrow work-group sorts up to this many results. */
#define SHORT_ROW 512U

struct tour {
    const struct trip *trip;
    const struct kit *kit;
    const struct batch *batch;
    const cl_mem *arrays;
    cl_mem order;
    cl_uint spread;
};

/* As many teams to a query as it takes to occupy the device. */
static cl_uint spread_for(const struct trip *trip)
{
    const struct resident *resident = trip->resident;
    size_t queries = trip->slot->batch.used.queries;
    cl_uint spread = 0;
    while (spread < MIN(resident->shape.height, MAX_SPREAD) &&
           chosen(trip->path->spreading, queries << (spread + 1) <= resident->width))
        spread++;
    return spread;
}

/* For a kernel whose own arguments follow TOUR_ARGUMENTS. */
static bool launch(const struct tour *tour, const struct tool *tool, const struct argument *own)
{
    struct argument all[MAX_ARGUMENTS] = {
        ARGUMENT(tour->order),
        ARGUMENT(tour->spread),
        ARGUMENT(tour->trip->resident->shape.points),
        ARGUMENT(tour->arrays[SCOPES]),
    };
    arguments_append(all, own);
    return trip_launch_search(tour->trip, tool, (size_t)tour->batch->used.queries << tour->spread,
                              all);
}

static bool clear(const struct tour *tour, enum array array, size_t size)
{
    return slot_fill(tour->trip->slot, array, 0, size, tour->trip->error);
}

/* ---- Counting ---- */

static size_t outbox_size(const struct tour *tour, size_t result_size)
{
    return sizeof(struct batch_header) + tour->batch->used.results * result_size;
}

static bool fetch_counts(const struct tour *tour, size_t size)
{
    const struct trip *trip = tour->trip;
    return slot_fetch(trip->slot, OUTBOX, size, trip->error) &&
           slot_fetch_traces(trip->slot, trip->error) && slot_wait(trip->slot, trip->error);
}

static bool count(const struct tour *tour)
{
    size_t size = outbox_size(tour, sizeof(uint32_t));
    return clear(tour, OUTBOX, size) && launch(tour, &tour->kit->tour, NO_ARGUMENTS) &&
           fetch_counts(tour, size);
}

/* Each is at key 0. */
static void discount_own_points(const struct batch *batch)
{
    for (const struct scope *scope = batch->scopes; scope < batch->scopes + batch->used.queries;
         scope++) {
        if (scope->own == NO_ID)
            continue;
        uint32_t bin = scope->first_result, end = bin + scope->results;
        while (bin < end && batch->edges[bin] == 0)
            bin++;
        if (bin < end)
            batch->totals[bin]--;
    }
}

static bool count_pairs(const struct tour *tour)
{
    const struct trip *trip = tour->trip;
    size_t edges = tour->batch->used.results, size = outbox_size(tour, sizeof(uint64_t));
    bool ok = slot_send(trip->slot, EDGES, edges * sizeof(uint64_t), trip->error) &&
              clear(tour, OUTBOX, size) &&
              launch(tour, &tour->kit->tour,
                     ARGUMENTS(ARGUMENT(tour->arrays[EDGES]),
                               LOCAL_MEMORY(edges * scalar_size(trip->resident->shape.type)),
                               LOCAL_MEMORY(edges * sizeof(cl_uint)))) &&
              fetch_counts(tour, size);
    if (ok)
        discount_own_points(tour->batch);
    return ok;
}

/* ---- Listing ---- */

static bool aim(const struct tour *tour)
{
    struct tour unspread = *tour;
    unspread.spread = 0;
    return clear(tour, CENSUS, sizeof(cl_uint) * CENSUS_BINS * tour->batch->used.queries) &&
           launch(&unspread, &tour->kit->aim, ARGUMENTS(ARGUMENT(tour->arrays[SIEVES])));
}

static bool make_pass(const struct tour *tour)
{
    const cl_mem *arrays = tour->arrays;
    cl_uint queries = tour->batch->used.queries;
    return launch(tour, &tour->kit->census,
                  ARGUMENTS(ARGUMENT(arrays[SIEVES]), ARGUMENT(arrays[CENSUS]))) &&
           clear(tour, TALLY, sizeof(struct tally)) &&
           trip_launch(tour->trip, &tour->kit->narrow, queries,
                       ARGUMENTS(ARGUMENT(arrays[SCOPES]), ARGUMENT(queries),
                                 ARGUMENT(arrays[SIEVES]), ARGUMENT(arrays[CENSUS]),
                                 ARGUMENT(arrays[TALLY])));
}

static bool find_thresholds(const struct tour *tour)
{
    const struct trip *trip = tour->trip;
    const struct tally *tally = trip->slot->host[TALLY];
    bool ok = aim(tour);
    do {
        ok = ok && make_pass(tour) && slot_fetch(trip->slot, TALLY, sizeof *tally, trip->error) &&
             slot_wait(trip->slot, trip->error);
    } while (ok && tally->unfinished > 0);
    return ok;
}

static bool sort_rows(const struct tour *tour, const struct tool *tool, cl_uint fewest,
                      cl_uint most)
{
    const struct batch *batch = tour->batch;
    const cl_mem *arrays = tour->arrays;
    bool any = false;
    for (uint32_t i = 0; !any && i < batch->used.queries; i++)
        any = batch->scopes[i].results >= fewest && batch->scopes[i].results <= most;
    return !any || trip_launch(tour->trip, tool, batch->used.queries,
                               ARGUMENTS(ARGUMENT(arrays[SCOPES]), ARGUMENT(batch->used.queries),
                                         ARGUMENT(arrays[FILLED]), ARGUMENT(fewest), ARGUMENT(most),
                                         ARGUMENT(arrays[OUTBOX]), ARGUMENT(batch->used.results)));
}

static bool list(const struct tour *tour)
{
    const struct trip *trip = tour->trip;
    return clear(tour, FILLED, tour->batch->used.queries * sizeof(cl_uint)) &&
           launch(tour, &tour->kit->tour, ARGUMENTS(ARGUMENT(tour->arrays[FILLED]))) &&
           sort_rows(tour, &tour->kit->short_sort, 0, SHORT_ROW) &&
           sort_rows(tour, &tour->kit->long_sort, SHORT_ROW + 1, UINT32_MAX) &&
           slot_download(trip->slot, trip->resident->shape.type, trip->error) &&
           slot_wait(trip->slot, trip->error);
}

bool tour_run(const struct trip *trip)
{
    struct slot *slot = trip->slot;
    const struct batch *batch = &slot->batch;
    size_t queries = batch->used.queries;
    struct tour tour = {trip, &trip->resident->kits[batch->errand], batch, slot->device,
                        .spread = spread_for(trip)};
    if (!slot_send(slot, SCOPES, queries * sizeof(struct scope), trip->error) ||
        (trip->path->traced && !clear(&tour, TRACES, queries * sizeof(struct trace))) ||
        !route_batch(trip, &tour.order))
        return false;
    switch (batch->errand) {
    case ERRAND_COUNT:
        return count(&tour);
    case ERRAND_PAIRS:
        return count_pairs(&tour);
    case ERRAND_SELECT:
        return find_thresholds(&tour) && list(&tour);
    default:
        return list(&tour);
    }
}
