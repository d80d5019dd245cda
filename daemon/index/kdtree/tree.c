#include "daemon/index/kdtree/tree.h"

#include <stdlib.h>

#include "base/resources.h"
#include "daemon/index/kdtree/boxes.h"
#include "daemon/index/kdtree/pca.h"

struct tree_shape tree_shape(const struct space *space, uint32_t points, bool rotated)
{
    const struct tree_shape like = {
        .type = space->type,
        .dimensions = space->dimensions,
        .norm = space_norm(space),
        .periodic = space->periods != NULL,
        .rotated = rotated,
    };
    return tree_reshape(&like, points);
}

static void measure_tree_parts(struct tree_shape *shape)
{
    for (size_t most = 1; most < shape->leaves; most *= TILE) {
        shape->first_leaf += (uint32_t)most;
        shape->levels++;
    }
    shape->split_levels = MIN(shape->height, MAX_SPLIT_LEVELS);

    size_t dimensions = shape->dimensions;
    size_t scalar = scalar_size(shape->type), nodes = (size_t)shape->first_leaf + shape->leaves;
    shape->part_size[TREE_TILES] = (size_t)shape->tiles * TILE * dimensions * scalar;
    shape->part_size[TREE_IDS] = (size_t)shape->tiles * TILE * sizeof(uint32_t);
    shape->part_size[TREE_BOXES] = nodes * TILE * 2 * shape->axes * scalar;
    shape->part_size[TREE_BOX_IDS] = nodes * TILE * sizeof(uint32_t);
    shape->part_size[TREE_SPLITS] = (2 * scalar) << shape->split_levels;
    shape->part_size[TREE_BASIS] = shape->rotated ? scalar * dimensions * BASIS_ROW : 0;
    shape->part_size[TREE_PLAIN_BOXES] =
        shape->rotated ? scalar * shape->first_leaf * TILE * 2 * dimensions : 0;
    shape->part_size[TREE_PERIODS] = shape->periodic ? scalar * dimensions : 0;
}

static void measure_flat_parts(struct tree_shape *shape)
{
    shape->part_size[TREE_TILES] = shape->points * tree_row_size(shape);
    shape->part_size[TREE_IDS] = shape->points * sizeof(uint32_t);
    shape->part_size[TREE_BASIS] = CENTRE_SIZE(shape->dimensions) * scalar_size(shape->type);
}

struct tree_shape tree_reshape(const struct tree_shape *like, uint32_t points)
{
    uint32_t dimensions = like->dimensions;
    bool rotated = like->rotated;
    struct tree_shape shape = {
        .type = like->type,
        .dimensions = dimensions,
        .norm = like->norm,
        .periodic = like->periodic,
        .points = points,
        .rotated = rotated,
        .flat = like->flat,
        .levels = 1,
    };
    shape.axes = rotated ? pca_axes(dimensions) : dimensions;
    shape.tiles = points == 0 ? 1 : (points - 1) / TILE + 1;
    shape.leaves = (shape.tiles - 1) / TILE + 1;
    while (1U << shape.height < shape.leaves)
        shape.height++;
    (shape.flat ? measure_flat_parts : measure_tree_parts)(&shape);
    for (int part = 0; part < TREE_PARTS; part++)
        shape.size += shape.part_size[part];
    return shape;
}

/* The arrays are in whole pages, so that a CPU device can use them where they lie, and in huge
 * ones, so that a walk can jump about. */
struct tree *tree_allocate(const struct tree_shape *shape, uint32_t rows)
{
    struct tree *tree = malloc(sizeof *tree);
    if (tree == NULL)
        return NULL;
    *tree = (struct tree){.shape = *shape, .rows = rows};
    tree->positions = pages_allocate(((size_t)rows + 1) * sizeof *tree->positions);
    bool has_extent = shape->periodic || shape->flat;
    tree->extent = has_extent ? calloc(shape->dimensions, sizeof *tree->extent) : NULL;
    bool whole = tree->positions != NULL && (tree->extent != NULL || !has_extent);
    for (int part = 0; whole && part < TREE_PARTS; part++) {
        if (shape->part_size[part] == 0)
            continue;
        tree->parts[part] = pages_allocate(shape->part_size[part]);
        whole = tree->parts[part] != NULL;
    }
    if (!whole) {
        tree_destroy(tree);
        return NULL;
    }
    return tree;
}

void tree_measure(struct tree *tree)
{
    boxes_measure_periodic(tree);
    tree->prune_stats = prune_stats_estimate(tree);
}

void tree_destroy(struct tree *tree)
{
    if (tree == NULL)
        return;
    for (int part = 0; part < TREE_PARTS; part++)
        free(tree->parts[part]);
    free(tree->positions);
    free(tree->extent);
    free(tree);
}

void tree_read_rows(const struct tree *tree, size_t first, size_t count, void *values)
{
    size_t dimensions = tree->shape.dimensions;
    for (size_t i = 0; i < count; i++) {
        uint32_t position = tree->positions[first + i];
        for (size_t j = 0; j < dimensions; j++)
            scalar_set(tree->shape.type, values, i * dimensions + j,
                       position == NO_ID ? 0 : tree_get(tree, position, j));
    }
}

bool tree_read_points(const struct tree *tree, struct points *points)
{
    if (!points_reserve(points, tree->shape.points))
        return false;
    for (uint32_t row = 0; row < tree->rows; row++) {
        if (tree_has_row(tree, row)) {
            tree_read_rows(tree, row, 1, points_end(points));
            points_commit(points, 1);
        } else if (!points_skip_row(points)) {
            return false;
        }
    }
    return true;
}
