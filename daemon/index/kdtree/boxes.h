/* Computes a tree's bounding boxes on the host. */
#ifndef DAEMON_INDEX_KDTREE_BOXES_H
#define DAEMON_INDEX_KDTREE_BOXES_H

#include "daemon/index/kdtree/tree.h"

/* One of a tree's arrays of boxes, which are counted through all its nodes. Box b is that of node
 * b + 1. */
struct boxes {
    enum scalar type;
    size_t axes;
    void *sides;
    uint32_t *ids;
};

static inline struct boxes boxes_of(const struct tree *tree)
{
    return (struct boxes){tree->shape.type, tree->shape.axes, tree->parts[TREE_BOXES],
                          tree->parts[TREE_BOX_IDS]};
}

static inline struct boxes plain_boxes_of(const struct tree *tree)
{
    return (struct boxes){tree->shape.type, tree->shape.dimensions, tree->parts[TREE_PLAIN_BOXES],
                          tree->parts[TREE_BOX_IDS]};
}

static inline struct span boxes_get(struct boxes boxes, size_t box, size_t axis)
{
    size_t at = tree_side_at(boxes.axes, box, axis);
    return (struct span){scalar_get(boxes.type, boxes.sides, at),
                         scalar_get(boxes.type, boxes.sides, at + TILE)};
}

/* Adding 0 makes both zeros the same: a stored file must not show which of them a builder met. */
static inline void boxes_set(struct boxes boxes, size_t box, size_t axis, double low, double high)
{
    size_t at = tree_side_at(boxes.axes, box, axis);
    scalar_set(boxes.type, boxes.sides, at, low + 0);
    scalar_set(boxes.type, boxes.sides, at + TILE, high + 0);
}

/* Sets `box` to enclose `count` boxes from `first`, and gives it their smallest id. */
void boxes_enclose(struct boxes to, size_t box, struct boxes from, size_t first, size_t count);

/* Makes the rest of the nodes above the leaves, once the leaves' own boxes are in them. It writes
 * only the first `nodes`, which must include every leaf's parent. */
void boxes_fold_top(struct boxes boxes, const struct tree_shape *shape, size_t nodes);

/* Makes every other box, once the tiles and their boxes are written. */
void boxes_fold(struct tree *tree);

/* Notes the extent of a periodic tree, once it has its boxes and periods. Its root does not show
 * that, since both ends of [0, period) are stored around 0. */
void boxes_measure_periodic(struct tree *tree);

/* The least and the greatest coordinate in each dimension, of a tree that has points. Those of a
 * periodic axis are in [0, period). */
void boxes_extent(const struct tree *tree, double *lowest, double *highest);

#endif
