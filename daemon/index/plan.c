/* Decides whether to rotate a tree, by building a small one each way. */
#include "daemon/index/tree.h"

#define SAMPLE (32 * LEAF)
/* In fewer dimensions, or with fewer points, a search is too short to gain what rotating costs. */
#define FEWEST_DIMENSIONS 4
#define FEWEST_POINTS (4 * LEAF)
/* A rotated tree must read at most this share of the tiles. */
#define WORTH_ROTATING 0.85

/* Returns false if memory is short. */
static bool try_out(const struct points *sample, bool rotated, unsigned threads,
                    struct prune_stats *prune_stats)
{
    struct error ignored;
    struct tree *tree = tree_build(sample, rotated, threads, NULL, &ignored);
    if (tree != NULL)
        *prune_stats = tree->prune_stats;
    tree_destroy(tree);
    return tree != NULL;
}

static bool rotation_pays(const struct points *points, unsigned threads)
{
    if (points->space.dimensions < FEWEST_DIMENSIONS || points->count < FEWEST_POINTS)
        return false;
    struct points sample;
    struct prune_stats plain, rotated;
    bool pays = points_sample(&sample, points, SAMPLE) &&
                try_out(&sample, false, threads, &plain) &&
                try_out(&sample, true, threads, &rotated);
    if (pays) {
        /* Rotated boxes cannot tell apart duplicates, or points that are close for their distance
         * from the centre. Such tiles multiply with the points, where the others barely do. */
        double blurred = rotated.margin_tiles * points->count / sample.count;
        pays = rotated.tiles + blurred < WORTH_ROTATING * plain.tiles;
    }
    points_clear(&sample);
    return pays;
}

struct tree_shape tree_choose_shape(const struct points *points, enum tristate rotation,
                                    unsigned threads)
{
    struct tree_shape plain = tree_shape(&points->space, points->count, false);
    bool rotated =
        tree_is_euclidean(&plain) &&
        tristate_resolve(rotation, rotation == TRISTATE_AUTO && rotation_pays(points, threads));
    return tree_shape(&points->space, points->count, rotated);
}
