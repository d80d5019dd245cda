#include "daemon/index/boxes.h"

#include <math.h>
#include <sys/param.h>

/* Sets `box` to enclose `count` boxes from `first`, and gives it their smallest id. Which of 0 and
 * -0 fmin() returns varies with the host, and a stored file must not. */
static void enclose(struct boxes boxes, uint32_t *ids, size_t box, size_t first, size_t count)
{
    for (size_t axis = 0; axis < boxes.axes; axis++) {
        double low = INFINITY, high = -INFINITY;
        for (size_t at = tree_side_at(boxes.axes, first, axis), end = at + count; at < end; at++) {
            low = MIN(low, scalar_get(boxes.type, boxes.sides, at));
            high = MAX(high, scalar_get(boxes.type, boxes.sides, at + TILE));
        }
        boxes_set(boxes, box, axis, low, high);
    }
    ids[box] = NO_ID;
    for (size_t child = first; child < first + count; child++)
        ids[box] = MIN(ids[box], ids[child]);
}

/* Goes up from the depth whose nodes are from `first` to before `end`, and whose first `count`
 * boxes are made. Box b, counted through all nodes, is that of node b + 1. */
static void fold(struct boxes boxes, uint32_t *ids, size_t first, size_t end, size_t count)
{
    for (size_t box = first * TILE + count; box < end * TILE; box++) {
        for (size_t axis = 0; axis < boxes.axes; axis++)
            boxes_set(boxes, box, axis, INFINITY, INFINITY);
        ids[box] = NO_ID;
    }
    if (first == 0)
        return;
    for (size_t done = 0; done < count; done += TILE)
        enclose(boxes, ids, first + done / TILE - 1, first * TILE + done, MIN(count - done, TILE));
    fold(boxes, ids, (first - 1) / TILE, first, (count + TILE - 1) / TILE);
}

static void enclose_leaf(const struct tree *tree, struct boxes plain, size_t leaf)
{
    size_t end = MIN((leaf + 1) * LEAF, tree->shape.points);
    for (size_t j = 0; j < plain.axes; j++) {
        double low = INFINITY, high = -INFINITY;
        for (size_t position = leaf * LEAF; position < end; position++) {
            double value = tree_get(tree, position, j);
            low = MIN(low, value);
            high = MAX(high, value);
        }
        boxes_set(plain, tree->shape.first_leaf - 1 + leaf, j, low, high);
    }
}

void boxes_fold(struct tree *tree)
{
    const struct tree_shape *shape = &tree->shape;
    uint32_t *ids = tree->parts[TREE_BOX_IDS];
    fold(boxes_of(tree), ids, shape->first_leaf, (size_t)shape->first_leaf + shape->leaves,
         shape->tiles);
    if (shape->part_size[TREE_PLAIN_BOXES] == 0)
        return;

    const struct boxes plain = {shape->type, shape->dimensions, tree->parts[TREE_PLAIN_BOXES]};
    for (size_t leaf = 0; leaf < shape->leaves; leaf++)
        enclose_leaf(tree, plain, leaf);
    fold(plain, ids, (shape->first_leaf - 1) / TILE, shape->first_leaf, shape->leaves);
}
