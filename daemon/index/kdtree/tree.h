/* The k-d tree as it lies in memory, on the host and on every device. Immutable once built.
 * kernels/layout.h describes the layout.
 *
 * A flat index is held, stored on devices and cut into chunks in the same way, as a tree that has
 * only leaves: see flat/flat.h. */
#ifndef DAEMON_INDEX_KDTREE_TREE_H
#define DAEMON_INDEX_KDTREE_TREE_H

#include <stdatomic.h>
#include <sys/param.h>

#include "base/tristate.h"
#include "daemon/index/points.h"
#include "kernels/layout.h"

/* How many binary levels keep their planes, which route queries toward their leaves. */
#define MAX_SPLIT_LEVELS 13

/* The arrays that a device holds. Stored files have them in this order. */
enum tree_part {
    TREE_TILES,   /* [tile][dimension][lane]: coordinates; if flat, [point][dimension] */
    TREE_IDS,     /* [tile][lane] */
    TREE_BOXES,   /* [node][axis][low, high][lane] */
    TREE_BOX_IDS, /* [node][lane]: the smallest id in the box */
    TREE_SPLITS,  /* [plane][value, axis]: the root's is 1, and those under n are 2n and 2n + 1 */
    TREE_BASIS,   /* if rotated, see pca.h; if flat, the centre; or else empty */
    TREE_PLAIN_BOXES, /* if rotated: [node above the leaves][dimension][low, high][lane] */
    TREE_PERIODS,     /* [dimension]; empty unless the space is periodic */
    TREE_PARTS,
};

struct tree_shape {
    enum scalar type;
    uint32_t dimensions;
    enum norm norm;
    bool periodic;
    uint32_t points;
    bool rotated, flat;
    bool chunked;                   /* it is a chunk of a larger tree, or their top tree */
    uint32_t axes;                  /* of its boxes and planes */
    uint32_t tiles, leaves, levels; /* never 0, even without points */
    uint32_t first_leaf;            /* among the nodes */
    uint32_t height, split_levels;  /* binary levels above the leaves, and those kept */
    size_t part_size[TREE_PARTS];
    size_t size; /* of all parts */
};

/* What lies within the bound of a typical query for PRUNE_STATS_K neighbours, once it has read its
 * own leaf. It steers the choice of a search path, and no answer depends on it. */
#define PRUNE_STATS_K 10
/* A query stops counting here: by then the tree is known to be hard. */
#define MAX_LEAVES_COUNTED 128
struct prune_stats {
    double leaves, tiles;
    double margin_tiles;   /* of those, the ones that only a rotated box's rounding lets in */
    double largest_margin; /* of any of those queries */
};

/* Whether every sample stopped counting, so that nothing shows that the tree prunes at all. */
static inline bool prunes_nothing(const struct prune_stats *stats)
{
    return stats->leaves > MAX_LEAVES_COUNTED - 1;
}

/* An interval along one axis. */
struct span {
    double low, high;
};

#define EMPTY_SPAN ((struct span){INFINITY, -INFINITY})

static inline struct span span_join(struct span span, double low, double high)
{
    return (struct span){MIN(span.low, low), MAX(span.high, high)};
}

struct tree {
    struct tree_shape shape;
    struct prune_stats prune_stats;
    void *parts[TREE_PARTS];
    uint32_t rows;
    uint32_t *positions; /* [row]: tile * TILE + lane, or NO_ID for a skipped row */
    struct span *extent; /* [dimension], if it is flat or periodic, as no root shows it then */
};

/* A tree may be rotated only if tree_has_margins(). */
struct tree_shape tree_shape(const struct space *space, uint32_t points, bool rotated);

/* A shape like that one, with that many points. */
struct tree_shape tree_reshape(const struct tree_shape *like, uint32_t points);

/* Whether the key is the squared length of a straight line. */
static inline bool tree_is_euclidean(const struct tree_shape *shape)
{
    return shape->norm == NORM_SQUARES && !shape->periodic;
}

#define MAX_MARGIN_DIMENSIONS 1024

/* Whether docs/exactness.md has margins for its rotated boxes, and for its float16 filter. */
static inline bool tree_has_margins(const struct tree_shape *shape)
{
    return tree_is_euclidean(shape) && shape->dimensions <= MAX_MARGIN_DIMENSIONS;
}

/* A load may ask for a tree. Only tests and benchmarks force anything else. */
struct shape_choice {
    enum tristate flatness, rotation;
};

/* The shape that suits the points: flat if no tree would prune them, or else rotated to their
 * principal axes if that prunes better. */
struct tree_shape tree_choose_shape(const struct points *points, struct shape_choice choice,
                                    unsigned threads);

static inline size_t tree_row_size(const struct tree_shape *shape)
{
    return shape->dimensions * scalar_size(shape->type);
}

/* Where box number `box`, counted through all nodes, keeps its low side. The high is a TILE on. */
static inline size_t tree_side_at(size_t axes, size_t box, size_t axis)
{
    return (box / TILE * axes + axis) * 2 * TILE + box % TILE;
}

static inline double tree_get(const struct tree *tree, size_t position, size_t dimension)
{
    size_t dimensions = tree->shape.dimensions;
    size_t at = tree->shape.flat
                    ? position * dimensions + dimension
                    : (position / TILE * dimensions + dimension) * TILE + position % TILE;
    return scalar_get(tree->shape.type, tree->parts[TREE_TILES], at);
}

/* The period is infinite for an axis that does not wrap. */
static inline double tree_period(const struct tree *tree, size_t dimension)
{
    return tree->shape.periodic ? scalar_get(tree->shape.type, tree->parts[TREE_PERIODS], dimension)
                                : INFINITY;
}

/* Builds on `threads` threads of its own; the tree does not depend on how many. Setting `cancel`,
 * which may be NULL, makes it fail soon. The points are not borrowed. */
struct tree *tree_build(const struct points *points, bool rotated, unsigned threads,
                        const atomic_bool *cancel, struct error *error);

/* The memory that such a build takes besides its tree, the points included. */
uint64_t tree_build_size(const struct tree_shape *shape);

/* Sets the prune_stats and extent of a tree whose arrays are filled. */
void tree_measure(struct tree *tree);

/* Returns a tree whose arrays are not yet filled, or NULL. */
struct tree *tree_allocate(const struct tree_shape *shape, uint32_t rows);

void tree_destroy(struct tree *tree);

static inline bool tree_has_row(const struct tree *tree, size_t row)
{
    return tree->positions[row] != NO_ID;
}

/* Copies out the coordinates of a run of rows; zeros for one that was skipped. */
void tree_read_rows(const struct tree *tree, size_t first, size_t count, void *values);

/* Copies out all the rows, into an empty table of its space. Returns false if memory is short. */
bool tree_read_points(const struct tree *tree, struct points *points);

/* Estimates how hard a tree is to search, with some of its own points as queries. */
struct prune_stats prune_stats_estimate(const struct tree *tree);

#endif
