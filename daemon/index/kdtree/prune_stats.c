/* Estimates how well a tree prunes, and by that decides whether to rotate it. */
#include <float.h>
#include <math.h>
#include <sys/param.h>

#include "base/random.h"
#include "daemon/index/flat/flat.h"
#include "daemon/index/kdtree/boxes.h"
#include "daemon/index/kdtree/pca.h"
#include "daemon/index/quickselect.h"

#define SAMPLE_QUERIES 96

/* A point of the tree as a query, with the bound that its own leaf gives it. */
struct prune_sample {
    const struct tree *tree;
    double coordinates[MAX_DIMENSIONS];
    double bound, margin;
    struct prune_stats stats;
};

/* Periods are left out: few queries are near enough to a side for them to matter. */
static double key_step(enum norm norm, double key, double gap)
{
    return norm == NORM_SQUARES ? key + gap * gap
           : norm == NORM_SUM   ? key + fabs(gap)
                                : MAX(key, fabs(gap));
}

static double bound_from_leaf(const struct tree *tree, size_t leaf, const void *query,
                              uint64_t *random)
{
    const struct tree_shape *shape = &tree->shape;
    size_t count = MIN(LEAF, shape->points - leaf * LEAF), rank = MIN(PRUNE_STATS_K, count - 1);
    struct select_item keys[LEAF];
    for (uint32_t i = 0; i < count; i++)
        keys[i] = (struct select_item){0, i};
    for (size_t j = 0; j < shape->dimensions; j++) {
        for (size_t i = 0; i < count; i++) {
            double gap = tree_get(tree, leaf * LEAF + i, j) - scalar_get(shape->type, query, j);
            keys[i].value = key_step(shape->norm, keys[i].value, gap);
        }
    }
    quickselect(keys, count, rank, random);
    return keys[rank].value;
}

static void init_sample(struct prune_sample *sample, size_t at, uint64_t *random)
{
    const struct tree *tree = sample->tree;
    const struct tree_shape *shape = &tree->shape;
    double query[MAX_DIMENSIONS];
    for (size_t j = 0; j < shape->dimensions; j++) {
        sample->coordinates[j] = tree_get(tree, at, j);
        scalar_set(shape->type, query, j, sample->coordinates[j]);
    }
    sample->bound = bound_from_leaf(tree, at / LEAF, query, random);
    if (!shape->rotated)
        return;
    double key = pca_project(tree->parts[TREE_BASIS], shape->type, shape->dimensions, query,
                             sample->coordinates);
    sample->margin = shape->type == SCALAR_F32
                         ? MARGIN(key, shape->dimensions, (double)FLT_EPSILON, (double)FLT_MIN)
                         : MARGIN(key, shape->dimensions, DBL_EPSILON, DBL_MIN);
}

static double box_key(const struct prune_sample *sample, size_t box)
{
    const struct tree *tree = sample->tree;
    double key = 0;
    for (size_t axis = 0; axis < tree->shape.axes; axis++) {
        struct span side = boxes_get(boxes_of(tree), box, axis);
        double at = sample->coordinates[axis], gap = MIN(MAX(at, side.low), side.high) - at;
        key = key_step(tree->shape.norm, key, gap);
    }
    return key;
}

static void visit(struct prune_sample *sample, size_t node)
{
    bool leaf = node >= sample->tree->shape.first_leaf;
    sample->stats.leaves += leaf;
    for (size_t box = node * TILE; box < (node + 1) * TILE; box++) {
        double key = box_key(sample, box);
        if (key - sample->margin >= sample->bound)
            continue;
        if (leaf) {
            sample->stats.tiles++;
            sample->stats.margin_tiles += key >= sample->bound;
        } else if (sample->stats.leaves < MAX_LEAVES_COUNTED) {
            visit(sample, box + 1);
        }
    }
}

static struct prune_stats estimate(const struct tree *tree, size_t queries)
{
    const struct tree_shape *shape = &tree->shape;
    struct prune_stats mean = {0};
    uint64_t random = 0;
    size_t samples = MIN(queries, shape->points / TILE);
    for (size_t i = 0; i < samples; i++) {
        struct prune_sample sample = {.tree = tree};
        init_sample(&sample, (2 * i + 1) * shape->points / (2 * samples), &random);
        visit(&sample, 0);
        mean.leaves += sample.stats.leaves / (double)samples;
        mean.tiles += sample.stats.tiles / (double)samples;
        mean.largest_margin = fmax(mean.largest_margin, sample.margin);
        mean.margin_tiles += sample.stats.margin_tiles / (double)samples;
    }
    return mean;
}

struct prune_stats prune_stats_estimate(const struct tree *tree)
{
    return estimate(tree, SAMPLE_QUERIES);
}

/* ---- Choosing a rotation, by building a small tree each way ---- */

#define SAMPLE_POINTS (32 * LEAF)
/* In fewer dimensions, or with fewer points, a search is too short to gain what rotating costs. */
#define MIN_ROTATED_DIMENSIONS 4
#define MIN_ROTATED_POINTS (4 * LEAF)
/* A rotated tree must read at most this share of the sample's tiles: on an H100, both trees of all
 * the points are then equally fast. Its reads cost more, and it gains less where points are dense.
 */
#define WORTH_ROTATING 0.79
/* The choice is close only in few dimensions, where more queries are cheap, and keep luck out of
 * it.
 */
#define CLOSE_DIMENSIONS 12
#define CLOSE_QUERIES 512

/* Returns false if memory is short. */
static bool measure_sample(const struct points *sample, bool rotated, unsigned threads,
                           struct prune_stats *prune_stats)
{
    struct error ignored;
    struct tree *tree = tree_build(sample, rotated, threads, NULL, &ignored);
    if (tree != NULL)
        *prune_stats = tree->shape.dimensions <= CLOSE_DIMENSIONS ? estimate(tree, CLOSE_QUERIES)
                                                                  : tree->prune_stats;
    tree_destroy(tree);
    return tree != NULL;
}

static bool rotation_pays(const struct points *points, unsigned threads)
{
    if (points->space.dimensions < MIN_ROTATED_DIMENSIONS || points->count < MIN_ROTATED_POINTS)
        return false;
    struct points sample;
    struct prune_stats plain, rotated;
    bool pays = points_sample(&sample, points, SAMPLE_POINTS) &&
                measure_sample(&sample, false, threads, &plain) &&
                measure_sample(&sample, true, threads, &rotated);
    if (pays) {
        /* Rotated boxes cannot tell apart duplicates, or points that are close for their distance
         * from the centre. Such tiles multiply with the points, where the others barely do. */
        double margin_tiles = rotated.margin_tiles * points->count / sample.count;
        pays = rotated.tiles + margin_tiles < WORTH_ROTATING * plain.tiles;
    }
    points_clear(&sample);
    return pays;
}

struct tree_shape tree_choose_shape(const struct points *points, struct shape_choice choice,
                                    unsigned threads)
{
    if (flat_is_chosen(points, choice.flatness))
        return flat_shape(&points->space, points->count);
    enum tristate rotation = choice.rotation;
    struct tree_shape plain = tree_shape(&points->space, points->count, false);
    bool rotated =
        tree_has_margins(&plain) &&
        tristate_resolve(rotation, rotation == TRISTATE_AUTO && rotation_pays(points, threads));
    return tree_shape(&points->space, points->count, rotated);
}
