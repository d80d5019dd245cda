#include "daemon/engine/ops/range.h"

#include <math.h>
#include <sys/param.h>

#include "daemon/engine/ops/select.h"
#include "daemon/engine/residency/chunk_scan.h"

/* A tile whose points are taken one by one takes this many times as long as one that is counted. */
#define POINTWISE_WEIGHT 4

static const struct kit *kit_of(const struct exec *exec)
{
    return &exec->kits[exec->slot->batch.op->id];
}

/* As many teams to a query as it takes to occupy the device. */
static cl_uint spread_for(const struct exec *exec)
{
    const struct device_tree *resident = exec->resident;
    cl_uint spread = 0;
    while (spread < MIN(resident->shape.height, MAX_SPLIT_BITS) &&
           tristate_resolve(exec->strategy->splitting,
                            (size_t)exec->queries << (spread + 1) <= resident->width))
        spread++;
    return spread;
}

/* A kernel that makes tours, and its next launch. */
struct tours {
    const struct tool *tool;
    const struct argument *own; /* those that follow TOUR_ARGUMENTS */
    cl_uint spread;
    double read_size;
    struct turns turns;
    cl_mem stopped, stopping;
};

static bool launch(const struct exec *exec, const struct tours *tours)
{
    struct argument all[MAX_ARGUMENTS] = {
        ARGUMENT(exec->order),
        ARGUMENT(tours->spread),
        ARGUMENT(exec->resident->shape.points),
        ARGUMENT(exec->slot->device[BUF_KEY_RANGES]),
        ARGUMENT(tours->turns),
        ARGUMENT(tours->stopped),
        ARGUMENT(tours->stopping),
        ARGUMENT(exec->slot->device[BUF_COUNTERS]),
    };
    arguments_append(all, tours->own);
    return exec_launch_search(exec, tours->tool, tours->turns.count, all);
}

/* Launches until none of its turns stops. */
static bool finish_turns(const struct exec *exec, struct tours tours)
{
    struct slot *slot = exec->slot;
    for (unsigned nth = 0;; nth++) {
        tours.stopping = slot->device[nth % 2 == 0 ? STOPPED_TOURS : OTHER_STOPPED_TOURS];
        tours.turns.budget = exec_budget(exec, tours.read_size, tours.turns.count);
        if (!slot_fill(slot, BUF_COUNTERS, 0, sizeof(struct round_counters), exec->error) ||
            !launch(exec, &tours) || !slot_read_counters(slot, exec->error))
            return false;
        tours.turns.count = slot_counters(slot)->unfinished;
        tours.stopped = tours.stopping;
        if (tours.turns.count == 0)
            return true;
        if (!exec_end_slice(exec))
            return false;
    }
}

/* Each read takes `weight` times as long as one of the walk's. */
static bool make_tours(const struct exec *exec, const struct tool *tool, double weight,
                       const struct argument *own)
{
    const struct tree_shape *shape = &exec->resident->shape;
    struct tours tours = {tool, own, spread_for(exec), .read_size = weight * exec_read_size(exec)};
    cl_uint all = exec->queries << tours.spread;
    struct turns *turns = &tours.turns;

    /* If no team can use up its budget, nothing is awaited. */
    uint32_t most_reads =
        shape->first_leaf + howmany(shape->leaves, 1U << tours.spread) * (TILE + 1);
    if (most_reads <= exec_budget(exec, tours.read_size, all)) {
        *turns = (struct turns){0, all, NO_BUDGET};
        return exec_reserve(exec, tours.read_size * most_reads * all) && launch(exec, &tours);
    }

    bool ok = true;
    for (; ok && turns->first < all; turns->first += turns->count)
        ok = exec_reserve_part(exec, MIN(all - turns->first, exec->slot->tour_capacity),
                               TILE * tours.read_size, &turns->count) &&
             finish_turns(exec, tours);
    return ok;
}

/* That many bytes for each of the batch's queries. */
static bool clear(const struct exec *exec, enum slot_buffer array, size_t each)
{
    return slot_fill(exec->slot, array, 0, each * exec->slot->batch.used.queries, exec->error);
}

/* ---- Counting ---- */

static bool count_points(struct exec *visit)
{
    return make_tours(visit, &kit_of(visit)->tour, 1, NO_ARGUMENTS);
}

static bool count_pairs(struct exec *visit)
{
    size_t edges = visit->slot->batch.used.results;
    return make_tours(visit, &kit_of(visit)->tour, 1 + log2((double)edges),
                      ARGUMENTS(ARGUMENT(visit->slot->device[BUF_EDGES]),
                                LOCAL_MEMORY(edges * scalar_size(visit->resident->shape.type)),
                                LOCAL_MEMORY(edges * sizeof(cl_uint))));
}

/* It is at key 0. */
static void discount_own_point(const struct batch *batch, const struct key_range *key_range)
{
    uint32_t bin = key_range->first_result, end = bin + key_range->results;
    if (batch->op == &range_count_op) {
        batch->counts[bin]--;
        return;
    }
    while (bin < end && batch->edges[bin] == 0)
        bin++;
    if (bin < end)
        batch->totals[bin]--;
}

static bool count(struct exec *exec, bool (*step)(struct exec *visit))
{
    struct slot *slot = exec->slot;
    enum scalar type = exec->resident->shape.type;
    if (!slot_clear_results(slot, type, exec->error) ||
        !chunk_scan_pass(exec, CHUNK_IN_KEY_RANGE, step) || !exec_download(exec))
        return false;
    const struct batch *batch = &slot->batch;
    for (uint32_t i = 0; i < batch->used.queries; i++) {
        if (batch->key_ranges[i].excluded_id != NO_ID)
            discount_own_point(batch, &batch->key_ranges[i]);
    }
    return true;
}

bool tour_count(struct exec *exec)
{
    return count(exec, count_points);
}

bool tour_pairs(struct exec *exec)
{
    return count(exec, count_pairs);
}

/* ---- Selecting ---- */

static bool take_census(struct exec *visit)
{
    const cl_mem *arrays = visit->slot->device;
    return make_tours(
        visit, &kit_of(visit)->census, POINTWISE_WEIGHT,
        ARGUMENTS(ARGUMENT(arrays[BUF_SELECTIONS]), ARGUMENT(arrays[BUF_RADIX_COUNTS])));
}

/* Each query goes straight down the tree. */
static bool aim(const struct exec *exec)
{
    const struct tours tours = {&kit_of(exec)->aim,
                                ARGUMENTS(ARGUMENT(exec->slot->device[BUF_SELECTIONS])),
                                .turns.count = exec->queries};
    return launch(exec, &tours);
}

/* On a visit, it finds thresholds within that chunk. On a journey, it starts from those and makes a
 * pass for each digit. It leaves the census at zero, and its sieves done. */
static bool sift(struct exec *exec)
{
    bool ok = aim(exec);
    do {
        ok = ok && chunk_scan_pass(exec, CHUNK_IN_SELECTION, take_census) &&
             ranking_narrow(exec, kit_of(exec)) && slot_read_counters(exec->slot, exec->error);
    } while (ok && slot_counters(exec->slot)->unfinished > 0);
    return ok;
}

/* Among chunks, a query's threshold in its own one keeps it out of most others. */
static bool find_thresholds(struct exec *exec)
{
    return clear(exec, BUF_RADIX_COUNTS, RADIX_BINS * sizeof(cl_uint)) &&
           (exec->journey == NULL || (clear(exec, BUF_SELECTIONS, sizeof(struct select_state)) &&
                                      chunk_scan_pass(exec, CHUNK_NEAREST, sift))) &&
           sift(exec);
}

/* ---- Listing ---- */

static bool fill(struct exec *visit)
{
    return make_tours(visit, &kit_of(visit)->tour, POINTWISE_WEIGHT,
                      ARGUMENTS(ARGUMENT(visit->slot->device[BUF_FILLED])));
}

bool tour_list(struct exec *exec)
{
    return clear(exec, BUF_FILLED, sizeof(cl_uint)) &&
           chunk_scan_pass(exec, CHUNK_IN_KEY_RANGE, fill) && ranking_sort(exec, kit_of(exec)) &&
           exec_download(exec);
}

bool tour_select(struct exec *exec)
{
    return find_thresholds(exec) && tour_list(exec);
}
