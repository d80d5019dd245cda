/* Builds a k-d tree on the host, by the rule of kernels/build/split.h. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "base/resources.h"
#include "daemon/index/kdtree/boxes.h"
#include "daemon/index/kdtree/pca.h"
#include "daemon/index/kdtree/tree.h"

/* A segment of fewer points is not worth handing to another thread. */
#define MIN_JOB_POINTS (16 * LEAF)
/* How far ahead of a pass over scattered points to prefetch them. */
#define PREFETCH 16
#define MAX_DIGIT_BITS 11

_Static_assert(MAX_DIMENSIONS <= 1 << AXIS_BITS, "a rank has room for any axis");

struct tree_builder {
    const struct points *points;
    struct points projected; /* what is split and boxed: the points, or their projections */
    struct tree *tree;
    /* Each is [position]. */
    uint32_t *order, *spare; /* of the points */
    uint64_t *keys;          /* their ordinals, along the axis of their segment */
    struct pool *pool;
    const atomic_bool *cancel;
};

struct segment {
    uint32_t first, count;
};

struct build_job {
    struct job job;
    struct tree_builder *build;
    struct segment segment;
};

/* ---- Splitting a segment ---- */

static uint32_t widest_axis(const struct tree_builder *build, struct segment segment)
{
    const struct points points = build->projected;
    uint32_t axes = points.space.dimensions, origin = build->order[segment.first];
    double sum[MAX_DIMENSIONS], squares[MAX_DIMENSIONS];
    memset(sum, 0, axes * sizeof *sum);
    memset(squares, 0, axes * sizeof *squares);
    uint32_t size_bits = sample_bits(segment.count, axes);
    for (uint32_t nth = 0; nth < 1U << size_bits; nth++) {
        uint32_t point =
            build->order[sample_position(segment.first, segment.count, size_bits, nth)];
        for (size_t axis = 0; axis < axes; axis++) {
            double gap = points_get(&points, point, axis) - points_get(&points, origin, axis);
            sum[axis] += gap;
            squares[axis] += gap * gap;
        }
    }
    uint32_t least = UINT32_MAX;
    for (uint32_t axis = 0; axis < axes; axis++)
        least = MIN(least, axis_rank(axis, 1U << size_bits, sum[axis], squares[axis]));
    return axis_of(least);
}

/* Ordinals from `low` to `high`, inclusive. */
struct key_span {
    uint64_t low, high;
};

static struct key_span read_keys(const struct tree_builder *build, struct segment segment,
                                 uint32_t axis)
{
    const struct points points = build->projected;
    const uint32_t *order = build->order + segment.first;
    uint64_t *keys = build->keys + segment.first;
    const char *column = (const char *)points.values + axis * scalar_size(points.space.type);
    struct key_span span = {UINT64_MAX, 0};
    for (size_t i = 0; i < segment.count; i++) {
        if (i + PREFETCH < segment.count)
            __builtin_prefetch(column + order[i + PREFETCH] * points_row_size(&points));
        uint64_t bits = scalar_bits(SCALAR_F64, points_get(&points, order[i], axis));
        uint64_t key = keys[i] = ORDINAL(bits, UINT64_C(1) << 63);
        span = (struct key_span){MIN(span.low, key), MAX(span.high, key)};
    }
    return span;
}

/* The points with a smaller key go left, and so do the first `ties` with this one. */
struct median {
    uint64_t key;
    uint32_t ties;
};

static unsigned bit_width(uint64_t value)
{
    return 64 - (unsigned)__builtin_clzll(value | 1);
}

/* A radix select, with about as many bins as keys. It has no branch on a key, which a processor
 * would mispredict every other time. */
static struct median find_median(const uint64_t *keys, uint32_t count, struct key_span span,
                                 uint32_t rank)
{
    unsigned digit_bits = MIN(bit_width(count), MAX_DIGIT_BITS);
    while (rank > 0 && span.low < span.high) {
        uint64_t width = span.high - span.low;
        unsigned shift = MAX(bit_width(width), digit_bits) - digit_bits;
        /* Keys outside the span take turns at some spare bins, as one would make them queue. */
        uint32_t bins[(1 << MAX_DIGIT_BITS) + TILE];
        size_t spare = (width >> shift) + 1, digit = 0;
        memset(bins, 0, (spare + TILE) * sizeof *bins);
        uint64_t differing = 0, common = UINT64_MAX;
        for (size_t i = 0; i < count; i++) {
            uint64_t offset = keys[i] - span.low, outside = -(uint64_t)(offset > width);
            bins[MIN(offset >> shift, spare + i % TILE)]++;
            differing |= offset & ~outside;
            common &= offset | outside;
        }
        if (differing == common) /* all that are left tie */
            return (struct median){span.low + common, rank};
        while (bins[digit] <= rank)
            rank -= bins[digit++];
        span.low += digit << shift;
        span.high = MIN(span.high, span.low + ((UINT64_C(1) << shift) - 1));
    }
    return (struct median){span.low, rank};
}

/* Keeps the order on each side. Returns the point on the right that has the least key. */
static uint32_t partition(const struct tree_builder *build, struct segment segment,
                          struct median median)
{
    uint32_t *order = build->order + segment.first, *right = build->spare + segment.first;
    const uint64_t *keys = build->keys + segment.first;
    uint64_t least_key = UINT64_MAX;
    uint32_t least = 0;
    size_t left = 0;
    for (size_t i = 0; i < segment.count; i++) {
        uint32_t point = order[i];
        bool is_tie = (keys[i] == median.key) & (median.ties > 0);
        bool is_left = (keys[i] < median.key) | is_tie;
        uint64_t key = keys[i] | -(uint64_t)is_left;
        least = key < least_key ? point : least;
        least_key = MIN(key, least_key);
        order[left] = right[i - left] = point;
        median.ties -= is_tie;
        left += is_left;
    }
    memcpy(order + left, right, (segment.count - left) * sizeof *order);
    return least;
}

/* Adding 0 makes both zeros the same, as their ordinals are. */
static void set_plane(struct tree *tree, size_t plane, double value, uint32_t axis)
{
    if (plane >= 1U << tree->shape.split_levels)
        return;
    scalar_set(tree->shape.type, tree->parts[TREE_SPLITS], 2 * plane, value + 0);
    scalar_set(tree->shape.type, tree->parts[TREE_SPLITS], 2 * plane + 1, axis);
}

static void split(const struct tree_builder *build, struct segment segment, uint32_t left)
{
    uint32_t axis = widest_axis(build, segment);
    struct key_span span = read_keys(build, segment, axis);
    struct median median = find_median(build->keys + segment.first, segment.count, span, left);
    uint32_t least = partition(build, segment, median);
    /* Planes are numbered as a binary heap's nodes. Only those of the top levels are kept. */
    set_plane(build->tree, (((size_t)LEAF << build->tree->shape.height) + segment.first) / left / 2,
              points_get(&build->projected, least, axis), axis);
}

/* ---- The tree ---- */

/* Writes a tile, and the box around it. */
static void write_tile(const struct tree_builder *build, struct segment segment)
{
    struct tree *tree = build->tree;
    const struct points points = *build->points, projected = build->projected;
    const uint32_t *order = build->order + segment.first;
    size_t tile = segment.first / TILE, count = segment.count;

    size_t box = (size_t)tree->shape.first_leaf * TILE + tile;
    uint32_t *ids = (uint32_t *)tree->parts[TREE_IDS] + segment.first;
    for (size_t lane = 0; lane < TILE; lane++)
        ids[lane] = lane < count ? points_id(&points, order[lane]) : NO_ID;
    for (uint32_t lane = 0; lane < count; lane++)
        tree->positions[ids[lane]] = segment.first + lane;
    ((uint32_t *)tree->parts[TREE_BOX_IDS])[box] = ids[0];

    for (size_t j = 0; j < points.space.dimensions; j++) {
        size_t start = (tile * points.space.dimensions + j) * TILE;
        for (size_t lane = 0; lane < TILE; lane++)
            scalar_set(points.space.type, tree->parts[TREE_TILES], start + lane,
                       lane < count ? points_get(&points, order[lane], j) : INFINITY);
    }
    for (size_t axis = 0; axis < projected.space.dimensions; axis++) {
        struct span span = EMPTY_SPAN;
        for (size_t lane = 0; lane < count; lane++) {
            double value = points_get(&projected, order[lane], axis);
            span = span_join(span, value, value);
        }
        boxes_set(boxes_of(tree), box, axis, span.low, MAX(span.high, span.low));
    }
}

static void build_segment(struct tree_builder *build, struct segment segment);

static void run_job(struct job *job)
{
    struct build_job own = *CONTAINER_OF(job, struct build_job, job);
    free(CONTAINER_OF(job, struct build_job, job));
    build_segment(own.build, own.segment);
}

/* Hands a segment to the pool if that is possible and worthwhile, and otherwise builds it here. */
static void submit_segment(struct tree_builder *build, struct segment segment)
{
    struct build_job *job =
        build->pool != NULL && segment.count >= MIN_JOB_POINTS ? malloc(sizeof *job) : NULL;
    if (job == NULL) {
        build_segment(build, segment);
        return;
    }
    *job = (struct build_job){.job.run = run_job, .build = build, .segment = segment};
    pool_submit(build->pool, &job->job);
}

static void build_segment(struct tree_builder *build, struct segment segment)
{
    if (is_cancelled(build->cancel))
        return;
    if (segment.count <= TILE) {
        write_tile(build, segment);
        return;
    }
    uint32_t left = 1U << (bit_width(segment.count - 1) - 1);
    split(build, segment, left);
    submit_segment(build, (struct segment){segment.first + left, segment.count - left});
    build_segment(build, (struct segment){segment.first, left});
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
    build->order = (uint32_t *)(build->keys + points->count);
    build->spare = build->order + points->count;
    for (uint32_t point = 0; point < points->count; point++)
        build->order[point] = point;
    if (points->count < points->rows)
        memset(tree->positions, 0xff, points->rows * sizeof *tree->positions);
    /* Where there is nothing to the right, every query goes left. */
    for (size_t plane = 0; plane < 1U << tree->shape.split_levels; plane++)
        set_plane(tree, plane, INFINITY, 0);

    if (threads > 1 && points->count >= MIN_JOB_POINTS)
        build->pool = pool_create(threads); /* without one, the build is only slower */
    submit_segment(build, (struct segment){0, points->count});
    pool_finish(build->pool);
}

#define SCRATCH_PER_POINT (sizeof(uint64_t) + 2 * sizeof(uint32_t))

uint64_t tree_build_size(const struct tree_shape *shape)
{
    size_t projected_size = shape->rotated ? shape->axes * scalar_size(shape->type) : 0;
    return shape->points *
           (tree_row_size(shape) + sizeof(uint32_t) + projected_size + SCRATCH_PER_POINT);
}

struct tree *tree_build(const struct points *points, bool rotated, unsigned threads,
                        const atomic_bool *cancel, struct error *error)
{
    struct tree_shape shape = tree_shape(&points->space, points->count, rotated);
    struct tree_builder build = {
        .points = points,
        .projected = *points,
        .tree = tree_allocate(&shape, points->rows),
        .keys = pages_allocate(((size_t)points->count + 1) * SCRATCH_PER_POINT),
        .cancel = cancel,
    };
    struct tree *tree = build.tree;
    bool allocated = tree != NULL && build.keys != NULL;
    if (allocated && !is_cancelled(cancel)) {
        allocated = !rotated || rotate(&build, threads);
        if (allocated)
            split_all(&build, threads);
        if (allocated && rotated)
            free(build.projected.values);
    }
    free(build.keys);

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
    tree_measure(tree);
    return tree;
}
