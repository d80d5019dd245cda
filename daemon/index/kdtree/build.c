/* Builds a k-d tree: it splits runs of tiles along their widest axis until each is one tile. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "base/random.h"
#include "daemon/index/kdtree/boxes.h"
#include "daemon/index/kdtree/pca.h"
#include "daemon/index/kdtree/tree.h"
#include "daemon/index/quickselect.h"

/* How many points stand for a run when its widest axis is chosen. */
#define VARIANCE_SAMPLE 128
/* A run of fewer tiles is not worth handing to another thread. */
#define MIN_JOB_TILES 512
/* How far ahead of a pass over scattered points to prefetch them. */
#define PREFETCH 16

struct tree_builder {
    const struct points *points;
    struct points projected; /* what is split and boxed: the points, or their projections */
    struct tree *tree;
    struct select_item *entries; /* one for each point; they end in the tree's order */
    struct pool *pool;
    const atomic_bool *cancel;
};

struct build_job {
    struct job job;
    struct tree_builder *build;
    uint32_t first_tile, tiles;
};

/* Writes a tile, and the box around it. */
static void write_tile(const struct tree_builder *build, size_t tile,
                       const struct select_item *entries, size_t count)
{
    struct tree *tree = build->tree;
    const struct points points = *build->points, projected = build->projected;

    size_t box = (size_t)tree->shape.first_leaf * TILE + tile;
    uint32_t *ids = (uint32_t *)tree->parts[TREE_IDS] + tile * TILE;
    uint32_t smallest = NO_ID;
    for (size_t lane = 0; lane < TILE; lane++) {
        ids[lane] = lane < count ? points.ids[entries[lane].point] : NO_ID;
        smallest = ids[lane] < smallest ? ids[lane] : smallest;
    }
    for (size_t lane = 0; lane < count; lane++)
        tree->positions[ids[lane]] = (uint32_t)(tile * TILE + lane);
    ((uint32_t *)tree->parts[TREE_BOX_IDS])[box] = smallest;

    for (size_t j = 0; j < points.space.dimensions; j++) {
        size_t start = (tile * points.space.dimensions + j) * TILE;
        for (size_t lane = 0; lane < TILE; lane++)
            scalar_set(points.space.type, tree->parts[TREE_TILES], start + lane,
                       lane < count ? points_get(&points, entries[lane].point, j) : INFINITY);
    }
    for (size_t axis = 0; axis < projected.space.dimensions; axis++) {
        double low = INFINITY, high = count > 0 ? -INFINITY : INFINITY;
        for (size_t lane = 0; lane < count; lane++) {
            double value = points_get(&projected, entries[lane].point, axis);
            low = value < low ? value : low;
            high = value > high ? value : high;
        }
        boxes_set(boxes_of(tree), box, axis, low, high);
    }
}

static uint32_t widest_axis(const struct points *points, const struct select_item *entries,
                            size_t count, uint64_t *random)
{
    size_t dimensions = points->space.dimensions;
    double sum[MAX_DIMENSIONS], squares[MAX_DIMENSIONS];
    memset(sum, 0, dimensions * sizeof *sum);
    memset(squares, 0, dimensions * sizeof *squares);

    size_t sample = count < VARIANCE_SAMPLE ? count : VARIANCE_SAMPLE;
    for (size_t i = 0; i < sample; i++) {
        uint32_t point = entries[sample == count ? i : random_below(random, count)].point;
        for (size_t axis = 0; axis < dimensions; axis++) {
            /* Measured from a point of the run, so that a large offset does not cancel. */
            double x = points_get(points, point, axis) - points_get(points, entries->point, axis);
            sum[axis] += x;
            squares[axis] += x * x;
        }
    }

    uint32_t widest = 0;
    double greatest = 0;
    for (uint32_t axis = 0; axis < dimensions; axis++) {
        double spread = squares[axis] - sum[axis] * sum[axis] / (double)sample;
        if (spread > greatest) {
            greatest = spread;
            widest = axis;
        }
    }
    return widest;
}

/* Puts the first `left` entries on the low side of a plane, and returns its axis. */
static uint32_t split(const struct tree_builder *build, struct select_item *entries, size_t count,
                      size_t left)
{
    const struct points points = build->projected;
    uint64_t random = (uint64_t)(entries - build->entries) << 32 | count;
    uint32_t axis = widest_axis(&points, entries, count, &random);

    const char *column = (const char *)points.values + axis * scalar_size(points.space.type);
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH < count)
            __builtin_prefetch(column + entries[i + PREFETCH].point * points_row_size(&points));
        entries[i].value = points_get(&points, entries[i].point, axis);
    }
    quickselect(entries, count, left, &random);
    return axis;
}

static void set_plane(struct tree *tree, size_t plane, double value, uint32_t axis)
{
    if (plane >= 1U << tree->shape.split_levels)
        return;
    scalar_set(tree->shape.type, tree->parts[TREE_SPLITS], 2 * plane, value);
    scalar_set(tree->shape.type, tree->parts[TREE_SPLITS], 2 * plane + 1, axis);
}

static void build_run(struct tree_builder *build, uint32_t first_tile, uint32_t tiles);

static void run_job(struct job *job)
{
    struct build_job run = *CONTAINER_OF(job, struct build_job, job);
    free(CONTAINER_OF(job, struct build_job, job));
    build_run(run.build, run.first_tile, run.tiles);
}

/* Hands a run to the pool if that is possible and worthwhile, and otherwise builds it here. */
static void submit_run(struct tree_builder *build, uint32_t first_tile, uint32_t tiles)
{
    struct build_job *run =
        build->pool != NULL && tiles >= MIN_JOB_TILES ? malloc(sizeof *run) : NULL;
    if (run == NULL) {
        build_run(build, first_tile, tiles);
        return;
    }
    *run = (struct build_job){
        .job.run = run_job, .build = build, .first_tile = first_tile, .tiles = tiles};
    pool_submit(build->pool, &run->job);
}

static void build_run(struct tree_builder *build, uint32_t first_tile, uint32_t tiles)
{
    struct tree *tree = build->tree;
    size_t first = (size_t)first_tile * TILE;
    size_t count = (size_t)tiles * TILE;
    if (count > tree->shape.points - first)
        count = tree->shape.points - first;
    struct select_item *entries = build->entries + first;

    if (is_cancelled(build->cancel))
        return;
    if (tiles == 1) {
        write_tile(build, first_tile, entries, count);
        return;
    }

    /* A power of two on the left makes every aligned run of 32^n tiles a subtree. */
    uint32_t left = 1U << (31 - __builtin_clz(tiles - 1));
    uint32_t axis = split(build, entries, count, (size_t)left * TILE);
    if (left >= TILE)
        set_plane(tree, ((TILE << tree->shape.height) + first_tile) / (2 * left),
                  entries[(size_t)left * TILE].value, axis);
    submit_run(build, first_tile + left, tiles - left);
    build_run(build, first_tile, left);
}

/* Projects the points on their principal axes. Returns false if memory is short. */
static bool rotate(struct tree_builder *build, unsigned threads)
{
    void *basis = build->tree->parts[TREE_BASIS];
    build->projected.space.dimensions = build->tree->shape.axes;
    build->projected.values =
        pca_fit(build->points, basis) ? pca_project_all(basis, build->points, threads) : NULL;
    return build->projected.values != NULL;
}

static void split_all(struct tree_builder *build, unsigned threads)
{
    const struct points *points = build->points;
    struct tree *tree = build->tree;
    for (uint32_t point = 0; point < points->count; point++)
        build->entries[point].point = point;
    if (points->count < points->rows)
        memset(tree->positions, 0xff, points->rows * sizeof *tree->positions);
    /* Where there is nothing to the right, every query goes left. */
    for (size_t plane = 0; plane < 1U << tree->shape.split_levels; plane++)
        set_plane(tree, plane, INFINITY, 0);

    if (threads > 1 && tree->shape.tiles >= MIN_JOB_TILES)
        build->pool = pool_create(threads); /* without one, the build is only slower */
    submit_run(build, 0, tree->shape.tiles);
    pool_finish(build->pool);
}

uint64_t tree_build_size(const struct tree_shape *shape)
{
    size_t projected_size = shape->rotated ? shape->axes * scalar_size(shape->type) : 0;
    return shape->points *
           (tree_row_size(shape) + sizeof(uint32_t) + projected_size + sizeof(struct select_item));
}

struct tree *tree_build(const struct points *points, bool rotated, unsigned threads,
                        const atomic_bool *cancel, struct error *error)
{
    struct tree_shape shape = tree_shape(&points->space, points->count, rotated);
    struct tree_builder build = {
        .points = points,
        .projected = *points,
        .tree = tree_allocate(&shape, points->rows),
        .entries = calloc((size_t)points->count + 1, sizeof(struct select_item)),
        .cancel = cancel,
    };
    struct tree *tree = build.tree;
    bool allocated = tree != NULL && build.entries != NULL && (!rotated || rotate(&build, threads));
    if (allocated)
        split_all(&build, threads);
    if (allocated && rotated)
        free(build.projected.values);
    free(build.entries);

    if (!allocated || is_cancelled(cancel)) {
        tree_destroy(tree);
        if (allocated)
            error_set(error, ERROR_CANCELLED, "the build was cancelled");
        else
            error_no_memory(error);
        return NULL;
    }
    if (shape.periodic)
        scalar_convert(shape.type, tree->parts[TREE_PERIODS], SCALAR_F64, points->space.periods,
                       shape.dimensions);
    boxes_fold(tree);
    boxes_measure_periodic(tree);
    tree->prune_stats = prune_stats_estimate(tree);
    return tree;
}
