#include "daemon/index/kdtree/pca.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/pool.h"
#include "base/random.h"
#include "base/resources.h"
#include "daemon/index/quickselect.h"

#define SAMPLE 2048
/* Axes that have not separated by then are of nearly equal variance, so any mix of them will do. */
#define ITERATIONS 16
#define POINTS_PER_BLOCK 32768
/* What docs/exactness.md assumes of a basis, once it is rounded. */
#define MAX_SQUARED_NORM (1 - 7 * 0x1p-11)

/* [dimension][axis] */
typedef double (*matrix)[MAX_AXES];

/* Fills `directions` with the directions of the sample from its median, which goes into the basis.
 * Neither depends on how far out a point lies, so outliers and sentinel values cannot turn the
 * axes. */
static void find_directions(const struct points *sample, void *basis, double *directions)
{
    size_t dimensions = sample->space.dimensions;
    uint64_t random = 0;
    for (size_t j = 0; j < dimensions; j++) {
        struct select_item column[SAMPLE] = {{0}};
        for (uint32_t i = 0; i < sample->count; i++)
            column[i] = (struct select_item){points_get(sample, i, j), i};
        quickselect(column, sample->count, sample->count / 2, &random);
        double median = column[sample->count / 2].value;
        scalar_set(sample->space.type, basis, j * BASIS_ROW, median);
        for (size_t i = 0; i < sample->count; i++)
            directions[i * dimensions + j] = points_get(sample, i, j) - median;
    }
    for (double *direction = directions; direction < directions + sample->count * dimensions;
         direction += dimensions) {
        double square = 0;
        for (size_t j = 0; j < dimensions; j++)
            square += direction[j] * direction[j];
        for (size_t j = 0; j < dimensions; j++)
            direction[j] = square > 0 ? direction[j] / sqrt(square) : 0;
    }
}

static double dot(matrix axes, size_t dimensions, size_t a, size_t b)
{
    double sum = 0;
    for (size_t j = 0; j < dimensions; j++)
        sum += axes[j][a] * axes[j][b];
    return sum;
}

/* Gram-Schmidt. An axis that lies within those before it becomes zero. */
static void make_orthonormal(matrix axes, size_t dimensions)
{
    for (size_t a = 0; a < MAX_AXES; a++) {
        double before = dot(axes, dimensions, a, a);
        for (size_t b = 0; b < a; b++) {
            double shared = dot(axes, dimensions, a, b);
            for (size_t j = 0; j < dimensions; j++)
                axes[j][a] -= shared * axes[j][b];
        }
        double after = dot(axes, dimensions, a, a);
        for (size_t j = 0; j < dimensions; j++)
            axes[j][a] = after > 1e-20 * before + 1e-100 ? axes[j][a] / sqrt(after) : 0;
    }
}

/* Multiplies by the directions' scatter matrix, which draws the axes toward its eigenvectors. The
 * small part of the identity keeps those along which the sample alone does not vary. */
static void iterate(matrix axes, matrix next, const double *directions, size_t count,
                    size_t dimensions)
{
    for (size_t j = 0; j < dimensions; j++) {
        for (size_t a = 0; a < MAX_AXES; a++)
            next[j][a] = 1e-4 * axes[j][a];
    }
    for (const double *direction = directions; direction < directions + count * dimensions;
         direction += dimensions) {
        double along[MAX_AXES] = {0};
        for (size_t j = 0; j < dimensions; j++) {
            for (size_t a = 0; a < MAX_AXES; a++)
                along[a] += direction[j] * axes[j][a];
        }
        for (size_t j = 0; j < dimensions; j++) {
            for (size_t a = 0; a < MAX_AXES; a++)
                next[j][a] += direction[j] * along[a];
        }
    }
    memcpy(axes, next, dimensions * sizeof *axes);
    make_orthonormal(axes, dimensions);
}

/* Gershgorin's bound on the most by which the axes can lengthen a vector, however they rounded. */
static double norm_bound(matrix axes, size_t dimensions)
{
    double most = 1;
    for (size_t a = 0; a < MAX_AXES; a++) {
        double sum = 0;
        for (size_t b = 0; b < MAX_AXES; b++)
            sum += fabs(dot(axes, dimensions, a, b));
        most = fmax(most, sum);
    }
    return sqrt(most);
}

static void find_axes(const struct points *sample, const double *directions, matrix axes,
                      void *basis)
{
    size_t dimensions = sample->space.dimensions;
    uint64_t random = 0;
    for (size_t j = 0; j < dimensions; j++) {
        for (size_t a = 0; a < pca_axes(sample->space.dimensions); a++)
            axes[j][a] = random_unit(&random) - 0.5;
    }
    for (int i = 0; i < ITERATIONS; i++)
        iterate(axes, axes + dimensions, directions, sample->count, dimensions);

    double length = AXIS_LENGTH / norm_bound(axes, dimensions);
    for (size_t j = 0; j < dimensions; j++) {
        for (size_t a = 0; a < MAX_AXES; a++)
            scalar_set(sample->space.type, basis, j * BASIS_ROW + 1 + a, axes[j][a] * length);
    }
}

bool pca_fit(const struct points *points, void *basis)
{
    struct points sample;
    size_t dimensions = points->space.dimensions;
    double *directions = calloc(SAMPLE * dimensions, sizeof *directions);
    matrix axes = calloc(2 * dimensions, sizeof *axes);
    bool ok = points_sample(&sample, points, SAMPLE) && directions != NULL && axes != NULL;
    if (ok) {
        find_directions(&sample, basis, directions);
        find_axes(&sample, directions, axes, basis);
    }
    points_clear(&sample);
    free(axes);
    free(directions);
    return ok;
}

bool pca_is_valid(const void *basis, enum scalar type, uint32_t dimensions)
{
    size_t count = (size_t)dimensions * BASIS_ROW;
    if (scalar_find_invalid(type, type, basis, count) < count)
        return false;
    for (size_t a = 1; a <= MAX_AXES; a++) {
        double sum = 0;
        for (size_t b = 1; b <= MAX_AXES; b++) {
            double shared = 0;
            for (size_t row = 0; row < count; row += BASIS_ROW)
                shared += scalar_get(type, basis, row + a) * scalar_get(type, basis, row + b);
            sum += fabs(shared);
        }
        if (!(sum < MAX_SQUARED_NORM))
            return false;
    }
    return true;
}

struct projection {
    const void *basis;
    const struct points *points;
    void *projected;
};

static bool project_block(const void *context, size_t block, void *scratch, struct error *error)
{
    (void)scratch, (void)error;
    const struct projection *self = context;
    const struct points points = *self->points;
    size_t axes = pca_axes(points.space.dimensions), first = block * POINTS_PER_BLOCK;
    for (size_t i = first; i < MIN(first + POINTS_PER_BLOCK, points.count); i++) {
        double projected[MAX_AXES];
        pca_project(self->basis, points.space.type, points.space.dimensions, points_row(&points, i),
                    projected);
        for (size_t a = 0; a < axes; a++)
            scalar_set(points.space.type, self->projected, i * axes + a, projected[a]);
    }
    return true;
}

void *pca_project_all(const void *basis, const struct points *points, unsigned threads)
{
    size_t row_size = pca_axes(points->space.dimensions) * scalar_size(points->space.type);
    void *projected = pages_allocate(((size_t)points->count + 1) * row_size);
    const struct projection projection = {basis, points, projected};
    const struct parallel_loop blocks = {project_block, &projection,
                                         points->count / POINTS_PER_BLOCK + 1, 1, NULL};
    if (projected != NULL && parallel_for(&blocks, threads, &(struct error){0}))
        return projected;
    free(projected);
    return NULL;
}
