#include "daemon/index/kdtree/chunk.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/index/kdtree/boxes.h"

struct tree_shape chunk_shape(const struct tree_shape *whole, uint32_t leaves, uint32_t nth)
{
    uint64_t full = (uint64_t)leaves * LEAF;
    struct tree_shape shape = tree_reshape(whole, (uint32_t)MIN(whole->points - nth * full, full));
    shape.chunked = true;
    return shape;
}

/* Makes each of the first `count` boxes from `first` enclose a run of the tree's leaves, from
 * `leaf` on. */
static void enclose_leaves(struct boxes to, size_t first, size_t count, struct boxes from,
                           const struct tree_shape *whole, size_t leaf, size_t run)
{
    for (size_t box = first; box < first + count; box++, leaf += run)
        boxes_enclose(to, box, from, whole->first_leaf - 1 + leaf, MIN(run, whole->leaves - leaf));
}

/* ---- Chunks ---- */

static void add_byte_range(struct chunk *chunk, enum tree_part part, size_t offset, size_t size,
                           const void *bytes)
{
    if (size > 0)
        chunk->byte_ranges[chunk->byte_range_count++] =
            (struct byte_range){part, offset, size, bytes};
}

/* The rest of an array, from `offset`, is the tree's own, from `skipped` bytes on. */
static void borrow(struct chunk *chunk, const struct tree *tree, enum tree_part part, size_t offset,
                   size_t skipped)
{
    if (chunk->shape.part_size[part] > 0)
        add_byte_range(chunk, part, offset, chunk->shape.part_size[part] - offset,
                       (const char *)tree->parts[part] + skipped);
}

/* The nodes up to the last parent of a leaf. The rest at that depth, often most, are never read. */
static size_t top_node_count(const struct tree_shape *shape)
{
    return (shape->first_leaf - 1) / TILE + howmany(shape->leaves, TILE);
}

static void make_top_nodes(const struct chunk *chunk, const struct tree *tree, size_t first_leaf,
                           struct boxes from, void *sides, void *ids)
{
    const struct boxes top_nodes = {from.type, from.axes, sides, ids};
    enclose_leaves(top_nodes, chunk->shape.first_leaf - 1, chunk->shape.leaves, from, &tree->shape,
                   first_leaf, 1);
    boxes_fold_top(top_nodes, &chunk->shape, top_node_count(&chunk->shape));
}

bool chunk_cut(struct chunk *chunk, const struct tree *tree, uint32_t leaves, uint32_t nth)
{
    *chunk = (struct chunk){.shape = chunk_shape(&tree->shape, leaves, nth)};
    const struct tree_shape *shape = &chunk->shape;
    size_t node = scalar_size(shape->type) * shape->axes * 2 * TILE;
    size_t node_ids = TILE * sizeof(uint32_t);

    size_t first = (size_t)nth * leaves, first_node = tree->shape.first_leaf + first;
    borrow(chunk, tree, TREE_TILES, 0, first * LEAF * tree_row_size(shape));
    borrow(chunk, tree, TREE_IDS, 0, first * LEAF * sizeof(uint32_t));
    borrow(chunk, tree, TREE_BOXES, shape->first_leaf * node, first_node * node);
    borrow(chunk, tree, TREE_BOX_IDS, shape->first_leaf * node_ids, first_node * node_ids);
    borrow(chunk, tree, shape->flat ? TREE_BASIS : TREE_PERIODS, 0, 0);
    if (shape->first_leaf == 0)
        return true;

    size_t nodes = top_node_count(shape);
    size_t boxes = nodes * node, box_ids = nodes * node_ids;
    size_t plain = shape->part_size[TREE_PLAIN_BOXES] / shape->first_leaf * nodes;
    char *top_nodes = chunk->top_nodes = calloc(1, boxes + plain + box_ids);
    if (top_nodes == NULL)
        return false;
    char *ids = top_nodes + boxes + plain;
    make_top_nodes(chunk, tree, first, boxes_of(tree), top_nodes, ids);
    if (shape->rotated)
        make_top_nodes(chunk, tree, first, plain_boxes_of(tree), top_nodes + boxes, ids);
    add_byte_range(chunk, TREE_BOXES, 0, boxes, top_nodes);
    add_byte_range(chunk, TREE_PLAIN_BOXES, 0, plain, top_nodes + boxes);
    add_byte_range(chunk, TREE_BOX_IDS, 0, box_ids, ids);
    return true;
}

void chunk_clear(struct chunk *chunk)
{
    free(chunk->top_nodes);
}

/* ---- The top tree ---- */

struct tree_shape chunk_top_tree_shape(const struct tree_shape *whole, uint32_t leaves)
{
    struct tree_shape top = tree_reshape(whole, 0);
    size_t nodes = howmany(chunk_count(whole, leaves), TILE);
    top.chunked = true; /* so that it shares the chunks' compiled kernels */
    top.first_leaf = (uint32_t)nodes;
    top.split_levels = whole->split_levels;
    top.part_size[TREE_TILES] = top.part_size[TREE_IDS] = 0;
    top.part_size[TREE_BOXES] *= nodes;
    top.part_size[TREE_BOX_IDS] *= nodes;
    top.part_size[TREE_SPLITS] = whole->part_size[TREE_SPLITS];
    top.part_size[TREE_PLAIN_BOXES] = top.rotated ? nodes * TILE * 2 * tree_row_size(whole) : 0;
    top.size = 0;
    for (int part = 0; part < TREE_PARTS; part++)
        top.size += top.part_size[part];
    return top;
}

struct tree *chunk_top_tree(const struct tree *tree, uint32_t leaves)
{
    static const enum tree_part shared[] = {TREE_SPLITS, TREE_BASIS, TREE_PERIODS};
    const struct tree_shape shape = chunk_top_tree_shape(&tree->shape, leaves);
    struct tree *top = tree_allocate(&shape, 0);
    if (top == NULL)
        return NULL;
    top->prune_stats = tree->prune_stats;
    for (size_t i = 0; i < sizeof shared / sizeof *shared; i++) {
        if (shape.part_size[shared[i]] > 0)
            memcpy(top->parts[shared[i]], tree->parts[shared[i]], shape.part_size[shared[i]]);
    }
    uint32_t chunks = chunk_count(&tree->shape, leaves);
    if (!shape.flat)
        enclose_leaves(boxes_of(top), 0, chunks, boxes_of(tree), &tree->shape, 0, leaves);
    if (shape.rotated)
        enclose_leaves(plain_boxes_of(top), 0, chunks, plain_boxes_of(tree), &tree->shape, 0,
                       leaves);
    return top;
}
