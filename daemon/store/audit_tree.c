#include <math.h>
#include <sys/param.h>

#include "base/pool.h"
#include "daemon/index/kdtree/pca.h"
#include "daemon/store/audit.h"
#include "daemon/store/disk.h"

struct audit {
    const struct tree *tree;
    bool is_uncentred;
};

static size_t axes_of(const struct tree *tree, enum tree_part boxes)
{
    return boxes == TREE_BOXES ? tree->shape.axes : tree->shape.dimensions;
}

static struct span side_of(const struct tree *tree, enum tree_part boxes, size_t box, size_t axis)
{
    size_t at = tree_side_at(axes_of(tree, boxes), box, axis);
    return (struct span){scalar_get(tree->shape.type, tree->parts[boxes], at),
                         scalar_get(tree->shape.type, tree->parts[boxes], at + TILE)};
}

static uint32_t id_of(const struct tree *tree, size_t box)
{
    return ((const uint32_t *)tree->parts[TREE_BOX_IDS])[box];
}

/* A box around nothing is padding. */
static bool check_side(const struct tree *tree, enum tree_part boxes, size_t box, size_t axis,
                       struct span due, struct error *error)
{
    struct span side = side_of(tree, boxes, box, axis);
    if (side.low != due.low || side.high != MAX(due.high, due.low))
        return DAMAGED(error, "box %zu does not fit what is in it", box);
    return true;
}

static bool check_box_id(const struct tree *tree, size_t box, uint32_t smallest,
                         struct error *error)
{
    return id_of(tree, box) == smallest || DAMAGED(error, "box %zu has the wrong id", box);
}

/* ---- Tiles ---- */

/* The leaves have boxes for tiles past the last, which have no points and no memory. */
struct tile {
    size_t box, first; /* the position of its first point */
    size_t points, lanes;
};

static struct tile tile_in(const struct tree_shape *shape, size_t box)
{
    size_t number = box - (size_t)shape->first_leaf * TILE, first = number * TILE;
    if (number >= shape->tiles)
        return (struct tile){box, first, 0, 0};
    return (struct tile){box, first, MIN(shape->points - first, TILE), TILE};
}

static bool check_ids(const struct tree *tree, struct tile tile, struct error *error)
{
    const uint32_t *ids = tree->parts[TREE_IDS];
    uint32_t smallest = NO_ID;
    for (size_t at = tile.first; at < tile.first + tile.lanes; at++) {
        uint32_t id = ids[at];
        if (at < tree->shape.points ? id >= tree->rows || tree->positions[id] != at : id != NO_ID)
            return DAMAGED(error, "position %zu has the wrong id", at);
        smallest = MIN(smallest, id);
    }
    return check_box_id(tree, tile.box, smallest, error);
}

/* Outside its period, a coordinate's key would not lie between its box's. */
static bool is_in_range(const struct audit *audit, double value, double period)
{
    if (isinf(period))
        return fabs(value) <= scalar_largest(audit->tree->shape.type);
    return audit->is_uncentred ? value >= 0 && value < period
                               : 2 * value >= -period && 2 * value < period;
}

/* Sets a span for each dimension. */
static bool measure_points(const struct audit *audit, struct tile tile, struct span *spans,
                           struct error *error)
{
    const struct tree *tree = audit->tree;
    for (size_t j = 0; j < tree->shape.dimensions; j++) {
        size_t start = tile.first * tree->shape.dimensions + j * TILE;
        double period = tree_period(tree, j);
        struct span span = EMPTY_SPAN;
        for (size_t lane = 0; lane < tile.lanes; lane++) {
            double value = scalar_get(tree->shape.type, tree->parts[TREE_TILES], start + lane);
            if (lane < tile.points && is_in_range(audit, value, period))
                span = span_join(span, value, value);
            else if (lane < tile.points || value != INFINITY)
                return DAMAGED(error, "position %zu has a coordinate out of range",
                               tile.first + lane);
        }
        spans[j] = span;
    }
    return true;
}

/* Sets a span for each axis of the basis. */
static void measure_places(const struct tree *tree, struct tile tile, struct span *spans)
{
    const struct tree_shape *shape = &tree->shape;
    for (size_t axis = 0; axis < shape->axes; axis++)
        spans[axis] = EMPTY_SPAN;
    for (size_t at = tile.first; at < tile.first + tile.points; at++) {
        union {
            float f32[MAX_DIMENSIONS];
            double f64[MAX_DIMENSIONS];
        } point;
        double place[MAX_AXES];
        for (size_t j = 0; j < shape->dimensions; j++)
            scalar_set(shape->type, &point, j, tree_get(tree, at, j));
        pca_project(tree->parts[TREE_BASIS], shape->type, shape->dimensions, &point, place);
        for (size_t axis = 0; axis < shape->axes; axis++) {
            double rounded = scalar_round(shape->type, place[axis]);
            spans[axis] = span_join(spans[axis], rounded, rounded);
        }
    }
}

/* ---- Nodes ---- */

/* `spans` has room for two for each dimension. */
static bool check_leaf(const struct audit *audit, size_t node, struct span *spans,
                       struct error *error)
{
    const struct tree *tree = audit->tree;
    const struct tree_shape *shape = &tree->shape;
    struct span *whole = spans + shape->dimensions;
    for (size_t j = 0; j < shape->dimensions; j++)
        whole[j] = EMPTY_SPAN;

    for (size_t box = node * TILE; box < (node + 1) * TILE; box++) {
        struct tile tile = tile_in(shape, box);
        if (!check_ids(tree, tile, error) || !measure_points(audit, tile, spans, error))
            return false;
        for (size_t j = 0; j < shape->dimensions; j++)
            whole[j] = span_join(whole[j], spans[j].low, spans[j].high);
        if (shape->rotated)
            measure_places(tree, tile, spans);
        for (size_t axis = 0; axis < shape->axes; axis++) {
            if (!check_side(tree, TREE_BOXES, box, axis, spans[axis], error))
                return false;
        }
    }
    /* A leaf has no plain boxes within, so the one around it is checked here. */
    for (size_t j = 0; shape->rotated && node > 0 && j < shape->dimensions; j++) {
        if (!check_side(tree, TREE_PLAIN_BOXES, node - 1, j, whole[j], error))
            return false;
    }
    return true;
}

/* Of a box above the leaves. Box b is that of node b + 1, which need not exist. */
static size_t boxes_within(const struct tree_shape *shape, size_t box)
{
    return box + 1 < (size_t)shape->first_leaf + shape->leaves ? TILE : 0;
}

static bool check_enclosure(const struct tree *tree, enum tree_part boxes, size_t box,
                            struct error *error)
{
    size_t first = (box + 1) * TILE, end = first + boxes_within(&tree->shape, box);
    for (size_t axis = 0; axis < axes_of(tree, boxes); axis++) {
        struct span span = EMPTY_SPAN;
        for (size_t inner = first; inner < end; inner++) {
            struct span side = side_of(tree, boxes, inner, axis);
            if (id_of(tree, inner) != NO_ID)
                span = span_join(span, side.low, side.high);
        }
        if (!check_side(tree, boxes, box, axis, span, error))
            return false;
    }
    return true;
}

static bool check_branch(const struct tree *tree, size_t node, struct error *error)
{
    const struct tree_shape *shape = &tree->shape;
    for (size_t box = node * TILE; box < (node + 1) * TILE; box++) {
        size_t within = boxes_within(shape, box);
        uint32_t smallest = NO_ID;
        for (size_t lane = 0; lane < within; lane++)
            smallest = MIN(smallest, id_of(tree, (box + 1) * TILE + lane));
        bool around_leaf = within > 0 && box + 1 >= shape->first_leaf;
        if (!check_box_id(tree, box, smallest, error) ||
            !check_enclosure(tree, TREE_BOXES, box, error) ||
            (shape->rotated && !around_leaf &&
             !check_enclosure(tree, TREE_PLAIN_BOXES, box, error)))
            return false;
    }
    return true;
}

/* Each is compared only with what is directly in it, so they may come in any order. */
static bool check_node(const void *context, size_t node, void *spans, struct error *error)
{
    const struct audit *audit = context;
    return node < audit->tree->shape.first_leaf ? check_branch(audit->tree, node, error)
                                                : check_leaf(audit, node, spans, error);
}

/* ---- The rest ---- */

/* Planes only set the order of work, so any value will do. */
static bool check_splits(const struct tree *tree, struct error *error)
{
    for (size_t plane = 0; plane < (size_t)1 << tree->shape.split_levels; plane++) {
        double axis = scalar_get(tree->shape.type, tree->parts[TREE_SPLITS], 2 * plane + 1);
        if (!(axis >= 0 && axis < tree->shape.axes && axis == floor(axis)))
            return DAMAGED(error, "plane %zu has no valid axis", plane);
    }
    return true;
}

/* Each point has been found to have a row of its own, so all other rows must be skipped. */
static bool check_rows(const struct tree *tree, struct error *error)
{
    uint32_t kept = 0;
    for (size_t row = 0; row < tree->rows; row++)
        kept += tree_has_row(tree, row);
    return kept == tree->shape.points || DAMAGED(error, "a row has a position, but no point");
}

bool audit_tree(const struct tree *tree, bool is_uncentred, unsigned threads,
                const atomic_bool *cancel, struct error *error)
{
    const struct tree_shape *shape = &tree->shape;
    if (shape->rotated && !pca_is_valid(tree->parts[TREE_BASIS], shape->type, shape->dimensions))
        return DAMAGED(error, "its basis is out of range");
    const struct audit audit = {tree, is_uncentred};
    const struct parallel_loop nodes = {check_node, &audit,
                                        (size_t)shape->first_leaf + shape->leaves,
                                        2 * sizeof(struct span) * shape->dimensions, cancel};
    return check_splits(tree, error) && parallel_for(&nodes, threads, error) &&
           check_rows(tree, error);
}
