#include "daemon/engine/selftest/sample.h"

#include <float.h>
#include <math.h>

#include "base/random.h"
#include "daemon/index/kdtree/pca.h"

const char *sample_name(enum sample sample)
{
    static const char *const names[SAMPLES] = {
        "noise",   "lattice", "duplicates", "sorted", "offset", "underflow", "scales",  "outliers",
        "columns", "sheet",   "shell",      "brink",  "spikes", "clumps",    "lengths", "halves",
    };
    return names[sample];
}

/* The first column sets a row's int8 step. Half of it is an odd number of half steps, with codes of
 * either width, and the other columns lie just to one side of that. So two rows' rounding errors
 * lie along the line between them, as the margin's worst case has it. Most rows are 0, which holds
 * the centre there. */
static double draw_half(uint32_t column, double shared, double noise)
{
    if (shared < 0.6)
        return 0;
    return column == 0 ? 2 : 1 + (shared < 0.8 ? -1e-5 : 1e-5) * (1.5 + noise);
}

/* `along` runs from 0 to 1 through the rows; `shared` is a random number common to the row. */
static double draw(enum sample sample, bool f32, uint32_t column, double along, double shared,
                   uint64_t *random)
{
    double noise = 2 * random_unit(random) - 1;
    switch (sample) {
    case SAMPLE_LATTICE:
        return floor(4 * noise);
    case SAMPLE_DUPLICATES:
        return fmod(floor(5 * shared) * (column + 1), 7) + (shared < 0.01 ? noise : 0);
    case SAMPLE_SORTED:
        return column % 2 == 0 ? along : -along;
    case SAMPLE_OFFSET:
        return (f32 ? 1e5 : 1e14) * (column % 2 == 0 ? 1 : -3) + noise;
    case SAMPLE_UNDERFLOW:
        return ldexp(noise, (f32 ? -76 : -539) + (int)(14 * shared));
    case SAMPLE_SCALES:
        return noise * pow(f32 ? 1e17 : 1e150, fmin(2.2 * shared - 1, 1));
    case SAMPLE_OUTLIERS:
        return noise * (shared < 0.002 ? pow(10, 2 + 5000 * shared) : 1);
    case SAMPLE_COLUMNS:
        return noise * (const double[]){1e6, 1e-6, 7e5, 1, 2e6, 1e4}[column % 6];
    case SAMPLE_SHEET:
        return 50 + shared * cos(column + 1) + fmod(1e4 * shared, 1) * sin(2 * column + 1) +
               1e-3 * noise;
    case SAMPLE_SPIKES:
        return noise * (column % 29 == 1 ? 300 : 1);
    case SAMPLE_CLUMPS:
        return sin((floor(3 * shared) + 1) * (column + 1)) + 1e-4 * noise;
    case SAMPLE_LENGTHS:
        return noise * pow(1e6, shared);
    case SAMPLE_HALVES:
        return draw_half(column, shared, noise);
    default:
        return noise;
    }
}

static void set_length(const struct points *points, void *values, double length)
{
    double square = 0;
    for (uint32_t column = 0; column < points->space.dimensions; column++)
        square += pow(scalar_get(points->space.type, values, column), 2);
    for (uint32_t column = 0; square > 0 && column < points->space.dimensions; column++)
        scalar_set(points->space.type, values, column,
                   scalar_get(points->space.type, values, column) * length / sqrt(square));
}

static double brink(const struct points *points)
{
    double smallest = points->space.type == SCALAR_F32 ? FLT_MIN : DBL_MIN;
    return sqrt(MARGIN(0, points->space.dimensions, 0, smallest)) / AXIS_LENGTH;
}

bool sample_append(struct points *points, enum sample sample, uint32_t rows, bool for_index,
                   uint64_t *random, struct error *error)
{
    union {
        float f32[MAX_DIMENSIONS];
        double f64[MAX_DIMENSIONS];
    } values = {0};
    for (uint32_t row = 0; row < rows; row++) {
        double shared = random_unit(random);
        for (uint32_t column = 0; column < space_columns(&points->space); column++)
            scalar_set(points->space.type, &values, column,
                       draw(sample, points->space.type == SCALAR_F32, column, (double)row / rows,
                            shared, random));
        if (sample == SAMPLE_SHELL)
            set_length(points, &values, for_index ? 3 : 1e-6);
        if (sample == SAMPLE_BRINK)
            set_length(points, &values, for_index ? 0 : brink(points));
        if (for_index && sample == SAMPLE_SCALES && row % 7 == 3)
            scalar_set(points->space.type, &values, random_below(random, points->space.dimensions),
                       NAN);
        if (points->space.metric == METRIC_SPHERE) {
            values.f64[0] = fmod(values.f64[0], 1e6) * 225;
            values.f64[1] = remainder(values.f64[1] * 112.5, 180);
        }
        bool may_skip = for_index || points->space.metric == METRIC_COSINE;
        if (!points_append(points, points->space.type, &values, 1, may_skip, error))
            return false;
    }
    return true;
}
