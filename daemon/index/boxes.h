/* Writing a tree's boxes. */
#ifndef DAEMON_INDEX_BOXES_H
#define DAEMON_INDEX_BOXES_H

#include "daemon/index/tree.h"

/* One of a tree's arrays of boxes. */
struct boxes {
    enum scalar type;
    size_t axes;
    void *sides;
};

static inline struct boxes boxes_of(struct tree *tree)
{
    return (struct boxes){tree->shape.type, tree->shape.axes, tree->parts[TREE_BOXES]};
}

static inline void boxes_set(struct boxes boxes, size_t box, size_t axis, double low, double high)
{
    size_t at = tree_side_at(boxes.axes, box, axis);
    scalar_set(boxes.type, boxes.sides, at, low);
    scalar_set(boxes.type, boxes.sides, at + TILE, high);
}

/* Makes every other box, once the tiles and their boxes are written. */
void boxes_fold(struct tree *tree);

#endif
