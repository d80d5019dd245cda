#include "daemon/index/kdtree/boxes.h"

#include <math.h>
#include <sys/param.h>

void boxes_enclose(struct boxes to, size_t box, struct boxes from, size_t first, size_t count)
{
    for (size_t axis = 0; axis < from.axes; axis++) {
        struct span span = EMPTY_SPAN;
        for (size_t child = first; child < first + count; child++) {
            struct span side = boxes_get(from, child, axis);
            span = span_join(span, side.low, side.high);
        }
        boxes_set(to, box, axis, span.low, span.high);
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

void boxes_fold_top(struct boxes boxes, const struct tree_shape *shape, size_t nodes)
{
    fold(boxes, (shape->first_leaf - 1) / TILE, nodes, shape->leaves);
}

static struct span measure_leaf(const struct tree *tree, size_t leaf, size_t j)
{
    size_t end = MIN((leaf + 1) * LEAF, tree->shape.points);
    struct span span = EMPTY_SPAN;
    for (size_t position = leaf * LEAF; position < end; position++) {
        double value = tree_get(tree, position, j);
        span = span_join(span, value, value);
    }
    return span;
}

static void enclose_leaf(const struct tree *tree, struct boxes plain, size_t leaf)
{
    for (size_t j = 0; j < plain.axes; j++) {
        struct span span = measure_leaf(tree, leaf, j);
        boxes_set(plain, tree->shape.first_leaf - 1 + leaf, j, span.low, span.high);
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
    boxes_fold_top(plain_boxes_of(tree), shape, shape->first_leaf);
}

static struct span measure_root(struct boxes boxes, size_t j)
{
    struct span span = EMPTY_SPAN;
    for (size_t box = 0; box < TILE && boxes.ids[box] != NO_ID; box++) {
        struct span side = boxes_get(boxes, box, j);
        span = span_join(span, side.low, side.high);
    }
    return span;
}

static struct span join_uncentred(struct span span, const struct tree *tree, size_t j, double value)
{
    value = uncentred(tree->shape.type, value, tree_period(tree, j));
    return span_join(span, value, value);
}

static struct span join_tile(struct span span, const struct tree *tree, size_t j, size_t tile)
{
    for (size_t at = tile * TILE; at < MIN((tile + 1) * TILE, tree->shape.points); at++)
        span = join_uncentred(span, tree, j, tree_get(tree, at, j));
    return span;
}

/* This opens only the boxes that reach across 0. */
static struct span join_node(struct span span, const struct tree *tree, size_t j, size_t node)
{
    const struct boxes boxes = boxes_of(tree);
    for (size_t box = node * TILE; box < (node + 1) * TILE && boxes.ids[box] != NO_ID; box++) {
        struct span side = boxes_get(boxes, box, j);
        if (side.low >= 0 || side.high < 0)
            span = join_uncentred(join_uncentred(span, tree, j, side.low), tree, j, side.high);
        else if (node < tree->shape.first_leaf)
            span = join_node(span, tree, j, box + 1);
        else
            span = join_tile(span, tree, j, box - (size_t)tree->shape.first_leaf * TILE);
    }
    return span;
}

void boxes_measure_periodic(struct tree *tree)
{
    for (size_t j = 0; tree->shape.periodic && j < tree->shape.dimensions; j++)
        tree->extent[j] = join_node(EMPTY_SPAN, tree, j, 0);
}

void boxes_extent(const struct tree *tree, double *lowest, double *highest)
{
    const struct tree_shape *shape = &tree->shape;
    for (size_t j = 0; j < shape->dimensions; j++) {
        struct span span = tree->extent != NULL ? tree->extent[j]
                           : !shape->rotated    ? measure_root(boxes_of(tree), j)
                           : shape->part_size[TREE_PLAIN_BOXES] > 0
                               ? measure_root(plain_boxes_of(tree), j)
                               : measure_leaf(tree, 0, j);
        lowest[j] = span.low;
        highest[j] = span.high;
    }
}
