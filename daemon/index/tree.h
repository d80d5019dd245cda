/* The k-d tree as it lies in memory, on the host and on every device. Immutable once built.
 * kernels/layout.h describes the layout. */
#ifndef DAEMON_INDEX_TREE_H
#define DAEMON_INDEX_TREE_H

#include <stdatomic.h>

#include "daemon/index/points.h"

/* The arrays that a device holds. */
enum tree_part {
    TREE_TILES,        /* [tile][dimension][lane]: coordinates */
    TREE_IDS,          /* [tile][lane] */
    TREE_BOXES,        /* [node][dimension][low, high][lane] */
    TREE_BOX_IDS,      /* [node][lane]: the smallest id in the box */
    TREE_SPLIT_VALUES, /* [leaf]: the plane that parts this leaf from the one before it... */
    TREE_SPLIT_AXES,   /* ...and its axis */
    TREE_PARTS,
};

struct tree_shape {
    enum scalar type;
    uint32_t dimensions;
    uint32_t points;
    uint32_t tiles, leaves, levels, nodes; /* never 0, even without points */
    size_t part_size[TREE_PARTS];
    size_t size; /* of all parts */
};

struct tree {
    struct tree_shape shape;
    void *parts[TREE_PARTS];
    uint32_t rows;
    uint32_t *places; /* [row]: tile * TILE + lane, or NO_ID for a skipped row */
};

struct tree_shape tree_shape(enum scalar type, uint32_t dimensions, uint32_t points);

static inline size_t tree_row_size(const struct tree_shape *shape)
{
    return shape->dimensions * scalar_size(shape->type);
}

/* Builds on `threads` threads of its own; the tree does not depend on how many. Setting `cancel`,
 * which may be NULL, makes it fail soon. The points are not borrowed. */
struct tree *tree_build(const struct points *points, unsigned threads, const atomic_bool *cancel,
                        struct error *error);

/* Returns a tree whose arrays are not yet filled, or NULL. */
struct tree *tree_allocate(const struct tree_shape *shape, uint32_t rows);

void tree_destroy(struct tree *tree);

static inline bool tree_has_row(const struct tree *tree, size_t row)
{
    return tree->places[row] != UINT32_MAX;
}

/* Copies out the coordinates of a run of rows; zeros for one that was skipped. */
void tree_read_rows(const struct tree *tree, size_t first, size_t count, void *values);

#endif
