#include "daemon/index/tree.h"

#include <stdlib.h>

#include "kernels/layout.h"
#include "proto/util/pages.h"

struct tree_shape tree_shape(enum scalar type, uint32_t dimensions, uint32_t points)
{
    struct tree_shape shape = {.type = type, .dimensions = dimensions, .points = points};
    shape.tiles = points == 0 ? 1 : (points - 1) / TILE + 1;
    shape.leaves = NODES_AT(0, shape.tiles);
    do {
        shape.nodes += NODES_AT(shape.levels, shape.tiles);
        shape.levels++;
    } while (NODES_AT(shape.levels - 1, shape.tiles) > 1);

    size_t row_size = tree_row_size(&shape);
    shape.part_size[TREE_TILES] = (size_t)shape.tiles * TILE * row_size;
    shape.part_size[TREE_IDS] = (size_t)shape.tiles * TILE * sizeof(uint32_t);
    shape.part_size[TREE_BOXES] = (size_t)shape.nodes * TILE * 2 * row_size;
    shape.part_size[TREE_BOX_IDS] = (size_t)shape.nodes * TILE * sizeof(uint32_t);
    shape.part_size[TREE_SPLIT_VALUES] = shape.leaves * scalar_size(type);
    shape.part_size[TREE_SPLIT_AXES] = shape.leaves * sizeof(uint32_t);
    for (int part = 0; part < TREE_PARTS; part++)
        shape.size += shape.part_size[part];
    return shape;
}

/* In pages, so that a CPU device can use the arrays where they lie, and a walk can jump about. */
struct tree *tree_allocate(const struct tree_shape *shape, uint32_t rows)
{
    struct tree *tree = malloc(sizeof *tree);
    if (tree == NULL)
        return NULL;
    *tree = (struct tree){.shape = *shape, .rows = rows};
    tree->places = pages_allocate(((size_t)rows + 1) * sizeof *tree->places);
    bool whole = tree->places != NULL;
    for (int part = 0; whole && part < TREE_PARTS; part++) {
        tree->parts[part] = pages_allocate(shape->part_size[part]);
        whole = tree->parts[part] != NULL;
    }
    if (!whole) {
        tree_destroy(tree);
        return NULL;
    }
    return tree;
}

void tree_destroy(struct tree *tree)
{
    if (tree == NULL)
        return;
    for (int part = 0; part < TREE_PARTS; part++)
        free(tree->parts[part]);
    free(tree->places);
    free(tree);
}

void tree_read_rows(const struct tree *tree, size_t first, size_t count, void *values)
{
    enum scalar type = tree->shape.type;
    size_t dimensions = tree->shape.dimensions;
    const void *tiles = tree->parts[TREE_TILES];
    for (size_t i = 0; i < count; i++) {
        uint32_t place = tree->places[first + i];
        size_t start = place / TILE * dimensions * TILE + place % TILE;
        for (size_t j = 0; j < dimensions; j++) {
            double value = place == NO_ID ? 0 : scalar_get(type, tiles, start + j * TILE);
            scalar_set(type, values, i * dimensions + j, value);
        }
    }
}
