#include "daemon/engine/rehearsal.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/engine/chart.h"
#include "daemon/engine/search.h"
#include "daemon/index/ruler.h"

/* One point more than a leaf, all at the origin. */
static struct tree *build_stage(const struct tree_shape *shape, struct error *error)
{
    static const enum metric with_norm[NORMS] = {METRIC_EUCLIDEAN, METRIC_MANHATTAN,
                                                 METRIC_CHEBYSHEV};
    double periods[MAX_DIMENSIONS];
    for (size_t j = 0; j < MAX_DIMENSIONS; j++)
        periods[j] = 1;
    struct points points = {.space = {shape->type, shape->dimensions, with_norm[shape->norm],
                                      shape->periodic ? periods : NULL}};
    void *zeros = calloc(LEAF + 1, points_row_size(&points));
    bool ok = zeros != NULL ? points_append(&points, shape->type, zeros, LEAF + 1, false, error)
                            : error_no_memory(error);
    struct tree *tree = ok ? tree_build(&points, shape->rotated, 1, NULL, error) : NULL;
    if (tree != NULL)
        tree->shape.chunked = shape->chunked;
    points_clear(&points);
    free(zeros);
    return tree;
}

/* Asks once at each depth. The deepest leaves out its own id, so one leaf cannot satisfy it. */
static bool perform(struct device *device, const struct resident *resident, const struct path *path,
                    struct error *error)
{
    size_t row_size = tree_row_size(&resident->shape);
    const struct slot_plan plan = {
        .capacity = {MAX_DEPTHS, MAX_DEPTHS, MAX_DEPTHS * MAX_WALK_K, MAX_DEPTHS * row_size},
        .leaves = resident->shape.leaves,
        .pairs = MAX_DEPTHS,
        .walks_only = true,
    };
    struct slot *slot = slot_create(device, &plan, error);
    if (slot == NULL)
        return false;
    uint64_t reach = ruler_within(&(struct ruler){.type = resident->shape.type}, 1);
    const struct depth *depths = resident->toolkit.tuning->depths;
    for (int i = 0; i < MAX_DEPTHS && depths[i].k > 0; i++) {
        const struct ask ask = {.reach = reach, .k = depths[i].k, .first_own = 0};
        memset(batch_add(&slot->batch, row_size, 1, ask.k, ask), 0, row_size);
    }
    bool ok = search_batch(slot, resident, path, &(struct run){0}, error);
    assert(!ok || slot->header_is_zero == (path->flushing == CHOICE_NEVER)); /* it did flush */
    slot_destroy(slot);
    return ok;
}

bool rehearse_walk(struct device *device, enum walk walk, const struct tree_shape *shape,
                   enum filter filter, struct error *error)
{
    const struct path path = {
        .walk = walk,
        .routing = CHOICE_ALWAYS,
        .flushing = filter != FILTER_NONE ? CHOICE_ALWAYS : CHOICE_NEVER,
        .halves = filter == FILTER_HALVES ? CHOICE_ALWAYS : CHOICE_NEVER,
    };
    struct tree *tree = build_stage(shape, error);
    struct resident *resident = tree != NULL ? resident_create(device, tree, &path, error) : NULL;
    bool ok = resident != NULL && perform(device, resident, &path, error);
    resident_destroy(resident);
    tree_destroy(tree);
    return ok;
}

/* A short row and a long one, which are sorted by different kernels. */
#define ROWS 2
static const uint32_t rows[ROWS] = {1, 2 * MAX_WALK_K};
_Static_assert(1 + 2 * MAX_WALK_K <= MAX_EDGES, "as pairs, they fit a batch");

static struct slot *slot_for_rows(struct device *device, enum errand errand, size_t query_size,
                                  struct error *error)
{
    const struct slot_plan plan = {
        .capacity = {ROWS, ROWS, rows[0] + rows[1], ROWS * query_size}, .leaves = 1, .pairs = 1};
    struct slot *slot = slot_create(device, &plan, error);
    if (slot != NULL)
        batch_clear(&slot->batch, errand);
    return slot;
}

/* Their scopes are empty, so any tree will do. */
static bool rehearse_tour(struct device *device, enum walk walk, const struct resident *resident,
                          enum errand errand, struct error *error)
{
    size_t row_size = tree_row_size(&resident->shape);
    struct slot *slot = slot_for_rows(device, errand, row_size, error);
    if (slot == NULL)
        return false;
    struct batch *batch = &slot->batch;
    memset(batch->edges, 0, MAX_EDGES * sizeof *batch->edges);
    for (int i = 0; i < ROWS; i++) {
        batch->scopes[i] = scope_within(0, NO_ID, batch->used.results, rows[i]);
        scope_make_empty(&batch->scopes[i]);
        memset(batch_add(batch, row_size, 1, rows[i], (struct ask){0}), 0, row_size);
    }
    bool ok = search_batch(slot, resident, &(struct path){.walk = walk}, &(struct run){0}, error);
    slot_destroy(slot);
    return ok;
}

/* On the first segment alone. */
bool rehearse_match(struct device *device, enum walk walk, const struct shelf *shelf,
                    struct error *error)
{
    const struct item item = {.weight = 2};
    struct slot *slot = slot_for_rows(device, ERRAND_MATCH, sizeof item, error);
    if (slot == NULL)
        return false;
    struct batch *batch = &slot->batch;
    for (uint32_t i = 0; i < ROWS; i++) {
        batch->scopes[i] = scope_of_match(item.weight, i + 1, batch->used.results, rows[i]);
        *(struct item *)batch_add(batch, sizeof item, 1, rows[i], (struct ask){.k = rows[i]}) =
            item;
    }
    struct shelf part = *shelf;
    part.shape.segments = 1;
    bool ok = search_shelf(slot, &part, &(struct path){.walk = walk}, &(struct run){0}, error);
    slot_destroy(slot);
    return ok;
}

/* For launches that have nothing to work on. */
static bool rehearse_idly(struct device *device, enum walk walk, const struct resident *resident,
                          bool (*launch)(const struct trip *trip), struct error *error)
{
    const struct slot_plan plan = {.capacity = {1, 1, 1, 1}, .leaves = 1, .pairs = 1};
    struct slot *slot = slot_create(device, &plan, error);
    if (slot == NULL)
        return false;
    const struct trip trip = {
        .slot = slot,
        .resident = resident,
        .path = &(struct path){.walk = walk},
        .run = &(struct run){0},
        .error = error,
        .kits = resident->kits,
    };
    bool ok = launch(&trip) && slot_wait(slot, error);
    slot_destroy(slot);
    return ok;
}

bool rehearse_errand(struct device *device, enum walk walk, const struct resident *resident,
                     enum errand errand, struct error *error)
{
    return errand == ERRAND_CHART ? rehearse_idly(device, walk, resident, chart_rehearse, error)
                                  : rehearse_tour(device, walk, resident, errand, error);
}

/* With no queries at all, so only the types of summon.cl's arguments matter. */
static bool summon_nobody(const struct trip *trip)
{
    const struct toolkit *toolkit = &trip->resident->toolkit;
    const cl_uint zero = 0;
    cl_mem null = NULL;
    const struct argument number = ARGUMENT(zero), array = ARGUMENT(null);
    return trip_launch_search(
               trip, &toolkit->survey, 1,
               ARGUMENTS(number, array, array, array, number, number, number, number, array)) &&
           trip_launch_search(trip, &toolkit->summon, 1,
                              ARGUMENTS(number, array, array, array, number, array, array, array));
}

bool rehearse_summons(struct device *device, enum walk walk, const struct resident *map,
                      struct error *error)
{
    return rehearse_idly(device, walk, map, summon_nobody, error);
}
