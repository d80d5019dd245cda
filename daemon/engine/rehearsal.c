#include "daemon/engine/rehearsal.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/engine/search.h"

/* One point more than a leaf, all at the origin. */
static struct tree *build_stage(const struct tree_shape *shape, struct error *error)
{
    struct points points = {.type = shape->type, .dimensions = shape->dimensions};
    void *zeros = calloc(LEAF + 1, points_row_size(&points));
    bool ok = zeros != NULL ? points_append(&points, zeros, LEAF + 1, false, error)
                            : error_no_memory(error);
    struct tree *tree = ok ? tree_build(&points, shape->rotated, 1, NULL, error) : NULL;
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
        .capacity = {MAX_DEPTHS, MAX_DEPTHS, MAX_DEPTHS * MAX_K, MAX_DEPTHS * row_size},
        .leaves = resident->shape.leaves,
        .pairs = MAX_DEPTHS,
    };
    struct slot *slot = slot_create(device, &plan, error);
    if (slot == NULL)
        return false;
    const struct depth *depths = resident->toolkit.tuning->depths;
    for (int i = 0; i < MAX_DEPTHS && depths[i].k > 0; i++) {
        struct ask ask = {
            .reach = key_within(resident->shape.type, 1), .k = depths[i].k, .first_own = 0};
        memset(batch_add(&slot->batch, row_size, 1, ask), 0, row_size);
    }
    bool ok = search_batch(&(struct trip){slot, resident, path, error});
    assert(!ok || slot->header_is_zero == (path->flushing == CHOICE_NEVER)); /* it did flush */
    slot_destroy(slot);
    return ok;
}

bool rehearse(struct device *device, enum walk walk, const struct tree_shape *shape,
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
