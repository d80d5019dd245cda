#include "daemon/check/sample.h"

#include <math.h>

#include "proto/util/random.h"

const char *sample_name(enum sample sample)
{
    static const char *const names[SAMPLES] = {
        "noise", "lattice", "duplicates", "sorted", "offset", "underflow", "scales",
    };
    return names[sample];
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
    default:
        return noise;
    }
}

bool sample_append(struct points *points, enum sample sample, uint32_t rows, bool holes,
                   uint64_t *random, struct error *error)
{
    union {
        float f32[MAX_DIMENSIONS];
        double f64[MAX_DIMENSIONS];
    } values;
    for (uint32_t row = 0; row < rows; row++) {
        double shared = random_unit(random);
        for (uint32_t column = 0; column < points->dimensions; column++)
            scalar_set(points->type, &values, column,
                       draw(sample, points->type == SCALAR_F32, column, (double)row / rows, shared,
                            random));
        if (holes && sample == SAMPLE_SCALES && row % 7 == 3)
            scalar_set(points->type, &values, random_below(random, points->dimensions), NAN);
        if (!points_append(points, &values, 1, holes, error))
            return false;
    }
    return true;
}
