#include "daemon/index/boxes.h"

#include <math.h>
#include <sys/param.h>

/* Which of 0 and -0 fmin() returns varies with the host, and a stored file must not. */
void boxes_enclose(struct boxes to, size_t box, struct boxes from, size_t first, size_t count)
{
    for (size_t axis = 0; axis < from.axes; axis++) {
        double low = INFINITY, high = -INFINITY;
        for (size_t child = first; child < first + count; child++) {
            size_t at = tree_side_at(from.axes, child, axis);
            low = MIN(low, scalar_get(from.type, from.sides, at));
            high = MAX(high, scalar_get(from.type, from.sides, at + TILE));
        }
        boxes_set(to, box, axis, low, high);
    }
    to.ids[box] = NO_ID;
    for (size_t child = first; child < first + count; child++)
        to.ids[box] = MIN(to.ids[box], from.ids[child]);
}

/* Goes up from the depth whose nodes are from `first` to before `end`, and whose first `count`
 * boxes are made. */
static void fold(struct boxes boxes, size_t first, size_t end, size_t count)
{
    for (size_t box = first * TILE + count; box < end * TILE; box++) {
        for (size_t axis = 0; axis < boxes.axes; axis++)
            boxes_set(boxes, box, axis, INFINITY, INFINITY);
        boxes.ids[box] = NO_ID;
    }
    if (first == 0)
        return;
    for (size_t done = 0; done < count; done += TILE)
        boxes_enclose(boxes, first + done / TILE - 1, boxes, first * TILE + done,
                      MIN(count - done, TILE));
    fold(boxes, (first - 1) / TILE, first, (count + TILE - 1) / TILE);
}

void boxes_fold_crown(struct boxes boxes, const struct tree_shape *shape, size_t nodes)
{
    fold(boxes, (shape->first_leaf - 1) / TILE, nodes, shape->leaves);
}

static void measure_leaf(const struct tree *tree, size_t leaf, size_t j, double *low, double *high)
{
    size_t end = MIN((leaf + 1) * LEAF, tree->shape.points);
    *low = INFINITY;
    *high = -INFINITY;
    for (size_t position = leaf * LEAF; position < end; position++) {
        double value = tree_get(tree, position, j);
        *low = MIN(*low, value);
        *high = MAX(*high, value);
    }
}

static void enclose_leaf(const struct tree *tree, struct boxes plain, size_t leaf)
{
    for (size_t j = 0; j < plain.axes; j++) {
        double low, high;
        measure_leaf(tree, leaf, j, &low, &high);
        boxes_set(plain, tree->shape.first_leaf - 1 + leaf, j, low, high);
    }
}

void boxes_fold(struct tree *tree)
{
    const struct tree_shape *shape = &tree->shape;
    fold(boxes_of(tree), shape->first_leaf, (size_t)shape->first_leaf + shape->leaves,
         shape->tiles);
    if (shape->part_size[TREE_PLAIN_BOXES] == 0)
        return;
    for (size_t leaf = 0; leaf < shape->leaves; leaf++)
        enclose_leaf(tree, plain_boxes_of(tree), leaf);
    boxes_fold_crown(plain_boxes_of(tree), shape, shape->first_leaf);
}

static void measure_root(struct boxes boxes, size_t j, double *low, double *high)
{
    *low = INFINITY;
    *high = -INFINITY;
    for (size_t box = 0; box < TILE && boxes.ids[box] != NO_ID; box++) {
        size_t at = tree_side_at(boxes.axes, box, j);
        *low = MIN(*low, scalar_get(boxes.type, boxes.sides, at));
        *high = MAX(*high, scalar_get(boxes.type, boxes.sides, at + TILE));
    }
}

void boxes_extent(const struct tree *tree, double *lowest, double *highest)
{
    const struct tree_shape *shape = &tree->shape;
    for (size_t j = 0; j < shape->dimensions; j++) {
        if (!shape->rotated)
            measure_root(boxes_of(tree), j, &lowest[j], &highest[j]);
        else if (shape->part_size[TREE_PLAIN_BOXES] > 0)
            measure_root(plain_boxes_of(tree), j, &lowest[j], &highest[j]);
        else
            measure_leaf(tree, 0, j, &lowest[j], &highest[j]);
    }
}
