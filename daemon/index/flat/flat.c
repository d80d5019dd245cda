#include "daemon/index/flat/flat.h"

#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "base/resources.h"
#include "daemon/index/quickselect.h"

/* The median of so many points is off by about 5% of a column's spread. */
#define CENTRE_SAMPLE 512
/* A thread that finds extents gets at least this many bytes. */
#define THREAD_BYTES ((size_t)4 << 20)

bool flat_is_possible(const struct space *space)
{
    return space->periods == NULL &&
           (space_norm(space) == NORM_SQUARES || space_norm(space) == NORM_DOT);
}

struct tree_shape flat_shape(const struct space *space, uint32_t points)
{
    const struct tree_shape like = {
        .type = space->type,
        .dimensions = space->dimensions,
        .norm = space_norm(space),
        .flat = true,
    };
    return tree_reshape(&like, points);
}

/* ---- The centre ---- */

static double median_of(struct select_item *items, uint32_t count)
{
    uint64_t random = 0;
    quickselect(items, count, count / 2, &random);
    return items[count / 2].value;
}

/* The centre and its scaling are medians, so that no outlier can move them. No answer depends on
 * either. */
static void find_centre(const struct points *sample, void *centre)
{
    enum scalar type = sample->space.type;
    uint32_t dimensions = sample->space.dimensions;
    struct select_item column[CENTRE_SAMPLE] = {{0}}, reaches[CENTRE_SAMPLE] = {{0}};
    uint32_t count = MAX(sample->count, 1);
    for (uint32_t j = 0; j < dimensions; j++) {
        for (uint32_t i = 0; i < sample->count; i++)
            column[i] = (struct select_item){points_get(sample, i, j), i};
        double median = median_of(column, count);
        scalar_set(type, centre, j, median);
        for (uint32_t i = 0; i < sample->count; i++) {
            double reach = MAX(reaches[i].value, fabs(points_get(sample, i, j) - median));
            reaches[i] = (struct select_item){reach, i};
        }
    }
    double reach = median_of(reaches, count);
    int most = type == SCALAR_F32 ? 60 : 500;
    int exponent = reach > 0 ? MAX(ilogb(reach), -most) : 0;
    scalar_set(type, centre, dimensions, ldexp(1, -exponent));
    scalar_set(type, centre, dimensions + 1, ldexp(1, exponent));
}

/* ---- The extent ---- */

struct extents {
    const struct points *points;
    size_t shares;
    double *sides; /* [share][low, high][dimension] */
};

/* The sides are in the points' own type, so that the loops vectorise. */
static bool measure_share(const void *context, size_t nth, void *scratch, struct error *error)
{
    (void)scratch, (void)error;
    const struct extents *all = context;
    const struct points *points = all->points;
    size_t dimensions = points->space.dimensions, first = points->count * nth / all->shares;
    double *low = all->sides + 2 * nth * dimensions, *high = low + dimensions;
    memcpy(low, points_row(points, first), points_row_size(points));
    memcpy(high, low, points_row_size(points));
    for (size_t point = first; point < points->count * (nth + 1) / all->shares; point++) {
        if (points->space.type == SCALAR_F32) {
            const float *row = points_row(points, point);
            for (size_t j = 0; j < dimensions; j++) {
                ((float *)low)[j] = MIN(((float *)low)[j], row[j]);
                ((float *)high)[j] = MAX(((float *)high)[j], row[j]);
            }
        } else {
            const double *row = points_row(points, point);
            for (size_t j = 0; j < dimensions; j++) {
                low[j] = MIN(low[j], row[j]);
                high[j] = MAX(high[j], row[j]);
            }
        }
    }
    return true;
}

static bool find_extent(const struct points *points, unsigned threads, struct span *extent,
                        struct error *error)
{
    enum scalar type = points->space.type;
    size_t dimensions = points->space.dimensions;
    size_t shares = MIN(howmany(points->count * points_row_size(points), THREAD_BYTES), threads);
    if (shares == 0)
        return true;
    const struct extents all = {points, shares, malloc(2 * shares * dimensions * sizeof(double))};
    const struct parallel_loop loop = {measure_share, &all, shares, 1, NULL};
    bool ok =
        all.sides != NULL ? parallel_for(&loop, (unsigned)shares, error) : error_no_memory(error);
    for (size_t j = 0; ok && j < dimensions; j++) {
        extent[j] = EMPTY_SPAN;
        /* Adding 0 makes both zeros the same, as in a tree. */
        for (const double *low = all.sides; low < all.sides + 2 * shares * dimensions;
             low += 2 * dimensions)
            extent[j] = span_join(extent[j], scalar_get(type, low, j) + 0,
                                  scalar_get(type, low + dimensions, j) + 0);
    }
    free(all.sides);
    return ok;
}

/* ---- The index ---- */

bool flat_measure(struct tree *flat, unsigned threads, struct error *error)
{
    const struct tree_shape *shape = &flat->shape;
    /* Every query meets every leaf, which is what the scheduler should expect. */
    flat->prune_stats = (struct prune_stats){.leaves = MAX(shape->leaves, MAX_LEAVES_COUNTED),
                                             .tiles = shape->tiles};

    const struct points points = {{shape->type, shape->dimensions, .periods = NULL},
                                  shape->points,
                                  .values = flat->parts[TREE_TILES]};
    struct points sample;
    bool ok = points_sample(&sample, &points, CENTRE_SAMPLE) || error_no_memory(error);
    if (ok)
        find_centre(&sample, flat->parts[TREE_BASIS]);
    points_clear(&sample);
    return ok && find_extent(&points, threads, flat->extent, error);
}

struct tree *flat_adopt(struct points *points, unsigned threads, struct error *error)
{
    const struct tree_shape shape = flat_shape(&points->space, points->count);
    struct tree_shape without_points = shape;
    without_points.part_size[TREE_TILES] = 0;
    struct tree *flat = tree_allocate(&without_points, points->rows);
    if (flat == NULL) {
        error_no_memory(error);
        return NULL;
    }
    flat->shape = shape;
    flat->parts[TREE_TILES] = points->values;
    uint32_t *ids = flat->parts[TREE_IDS];
    memset(flat->positions, 0xff, flat->rows * sizeof *flat->positions);
    for (uint32_t point = 0; point < points->count; point++) {
        ids[point] = points_id(points, point);
        flat->positions[ids[point]] = point;
    }
    if (!flat_measure(flat, threads, error)) {
        flat->parts[TREE_TILES] = NULL;
        tree_destroy(flat);
        return NULL;
    }
    points->values = NULL;
    return flat;
}

struct tree *flat_build(const struct points *points, unsigned threads, struct error *error)
{
    struct points copy = *points;
    size_t size = points->count * points_row_size(points);
    copy.values = pages_allocate(size + 1);
    if (copy.values == NULL) {
        error_no_memory(error);
        return NULL;
    }
    scalar_convert(points->space.type, copy.values, points->space.type, points->values,
                   (size_t)points->count * points->space.dimensions);
    struct tree *flat = flat_adopt(&copy, threads, error);
    free(copy.values);
    return flat;
}
