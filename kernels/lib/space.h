/* The arithmetic that turns a row into a stored point, and a key into a distance. Valid as C and as
 * OpenCL C, so that the host and a device give the same bytes. daemon/index/space.h has its uses.
 */
#ifndef KERNELS_LIB_SPACE_H
#define KERNELS_LIB_SPACE_H

#include "base/scalar.h"
#include "kernels/layout.h"

#ifndef __OPENCL_VERSION__
#include <math.h>
#include <stdbool.h>
#endif

enum metric {
    METRIC_EUCLIDEAN,
    METRIC_MANHATTAN,
    METRIC_CHEBYSHEV,
    METRIC_COSINE,
    METRIC_SPHERE,
    METRIC_DOT,
    METRICS,
};

/* ---- The sphere's trigonometry ----
 *
 * A library's last bits vary with its version and the processor, so replicas would disagree. These
 * are the same everywhere, and within a few units in the last place. They are Taylor's series, each
 * written as 1 + a (1 + b (1 + ...)) and summed from its small end. */

#define SINE_TERMS 9     /* for up to 45 degrees */
#define ARCSINE_TERMS 24 /* for up to 1/2 */
#define FEW_TERMS 5      /* for up to this: */
#define SMALL_SINE 0x1p-6

/* Once a series is unrolled, its divisions are done by the compiler. */
#ifdef __OPENCL_VERSION__
#define EACH_TERM _Pragma("unroll")
#else
#define EACH_TERM _Pragma("GCC unroll 24")
#endif

/* Whole quarter turns come off exactly, so that 360 degrees is 0, and each pole is one point. */
static inline void trig_sincos(double degrees, double *sine, double *cosine)
{
    degrees = fabs(degrees) > 360 ? fmod(degrees, 360.0) : degrees;
    double quarters = rint(degrees / 90), x = (degrees - 90 * quarters) * (M_PI / 180);
    double s = 1, c = 1;
    EACH_TERM
    for (int n = 2 * SINE_TERMS; n > 0; n -= 2) {
        s = 1 - x * x * (1.0 / (n * (n + 1))) * s;
        c = 1 - x * x * (1.0 / (n * (n - 1))) * c;
    }
    const double turning[] = {x * s, c, -x * s, -c, x * s};
    *sine = turning[(int)quarters & 3];
    *cosine = turning[((int)quarters & 3) + 1];
}

/* Every term is positive, so however each step rounds, the sum cannot fall as x or the number of
 * terms rises. */
static inline double sum_terms(double x, int terms)
{
    double sum = 1;
    EACH_TERM
    for (int n = 2 * terms; n > 0; n -= 2)
        sum = 1 + x * x * ((double)((n - 1) * (n - 1)) / (n * (n + 1))) * sum;
    return x * sum;
}

static inline double arcsine_series(double x)
{
    return x < SMALL_SINE ? sum_terms(x, FEW_TERMS) : sum_terms(x, ARCSINE_TERMS);
}

/* In radians, of a value from 0 to 1. A larger value never gives a smaller angle. */
static inline double trig_arcsine(double value)
{
    /* Neither half may round past the other. */
    if (value <= 0.5)
        return LESSER(arcsine_series(value), M_PI / 6);
    return GREATER(M_PI_2 - 2 * arcsine_series(sqrt((1 - value) / 2)), M_PI / 6);
}

/* ---- Rows ---- */

/* False for NaN too. */
static inline bool coordinate_is_valid(enum scalar index_type, double value)
{
    return fabs(value) <= scalar_largest(index_type);
}

/* Wraps a coordinate into [-period / 2, period / 2). This rounds nothing: fmod() is exact, and so
 * is the difference of two numbers within a factor of 2 of each other. A branch on the value's half
 * of the box would be mispredicted half the time. */
static inline double centred(double value, double period)
{
    if (isinf(period))
        return value;
    if (fabs(value) >= period)
        value = fmod(value, period);
    return value - period * ((2 * value >= period) - (2 * value < -period));
}

/* Scales a point to length 1. Returns false for a zero vector. */
static inline bool to_unit_length(enum scalar type, GLOBAL void *point, size_t dimensions)
{
    /* Dividing by the largest first keeps the squares from underflowing. */
    double largest = 0, square = 0;
    for (size_t j = 0; j < dimensions; j++)
        largest = GREATER(largest, fabs(scalar_get(type, point, j)));
    if (largest == 0)
        return false;
    for (size_t j = 0; j < dimensions; j++) {
        double part = scalar_get(type, point, j) / largest;
        square += part * part;
    }
    double norm = sqrt(square);
    for (size_t j = 0; j < dimensions; j++)
        scalar_set(type, point, j, scalar_get(type, point, j) / largest / norm);
    return true;
}

/* Of a longitude and a latitude. Returns false if the latitude is out of range. */
static inline bool to_unit_vector(enum scalar type, GLOBAL const void *angles,
                                  GLOBAL double *vector)
{
    double latitude = scalar_get(type, angles, 1), x, y, z, across;
    if (fabs(latitude) > 90)
        return false;
    trig_sincos(scalar_get(type, angles, 0), &y, &x);
    trig_sincos(latitude, &z, &across);
    vector[0] = x * across;
    vector[1] = y * across;
    vector[2] = z;
    return true;
}

/* ---- Keys ---- */

/* The number that a key in an array of results stands for. Under dot, the key is its ordinal. */
static inline double key_get(enum metric metric, enum scalar type, GLOBAL const void *keys,
                             size_t at)
{
    if (metric != METRIC_DOT)
        return scalar_get(type, keys, at);
    if (type == SCALAR_F32) {
        const union {
            uint32_t word;
            float value;
        } as = {FROM_ORDINAL(((GLOBAL const uint32_t *)keys)[at], 1U << 31)};
        return as.value;
    }
    const union {
        uint64_t word;
        double value;
    } as = {FROM_ORDINAL(((GLOBAL const uint64_t *)keys)[at], (uint64_t)1 << 63)};
    return as.value;
}

/* In float64, and still to be rounded: a float32 root that is taken so still rounds correctly.
 * `half_turn` is the distance from pole to pole of a sphere. Rounding can put opposite unit vectors
 * a little more than 2 apart. */
static inline double metric_distance(enum metric metric, double half_turn, double key)
{
    if (isinf(key))
        return key;
    switch (metric) {
    case METRIC_EUCLIDEAN:
        return sqrt(key);
    case METRIC_COSINE:
        return LESSER(key / 2, 2);
    case METRIC_SPHERE:
        return trig_arcsine(LESSER(sqrt(key) / 2, 1)) / M_PI_2 * half_turn;
    default:
        return key;
    }
}

#endif
