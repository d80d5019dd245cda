#include "daemon/index/space.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* ---- Arrays of coordinates ---- */

/* Values are checked this many at a time, in a loop without exits, which vectorises. */
#define CHECK_BLOCK 256

void scalar_convert(enum scalar to_type, void *to, enum scalar from_type, const void *from,
                    size_t count)
{
    if (to_type == from_type && count > 0) {
        memcpy(to, from, count * scalar_size(to_type));
        return;
    }
    for (size_t i = 0; i < count; i++)
        scalar_set(to_type, to, i, scalar_get(from_type, from, i));
}

/* False for NaN too. A block that fails here is looked at again, value by value. */
static bool block_is_valid(enum scalar type, const void *values, size_t first, double largest)
{
    int valid = 1;
    if (type == SCALAR_F32) {
        float surely_valid = (float)scalar_largest(SCALAR_F32);
        for (size_t i = first; i < first + CHECK_BLOCK; i++)
            valid &= fabsf(((const float *)values)[i]) < surely_valid;
    } else {
        for (size_t i = first; i < first + CHECK_BLOCK; i++)
            valid &= fabs(((const double *)values)[i]) <= largest;
    }
    return valid;
}

size_t scalar_find_invalid(enum scalar index_type, enum scalar type, const void *values,
                           size_t count)
{
    double largest = scalar_largest(index_type);
    size_t at = 0;
    while (count - at >= CHECK_BLOCK && block_is_valid(type, values, at, largest))
        at += CHECK_BLOCK;
    while (at < count && fabs(scalar_get(type, values, at)) <= largest)
        at++;
    return at;
}

static void scalar_explain_invalid(enum scalar index_type, double value, uint64_t row,
                                   size_t column, struct error *error)
{
    if (isnan(value))
        error_set(error, ERROR_INVALID, "the coordinate is NaN");
    else
        error_set(error, ERROR_INVALID,
                  "the coordinate %g is outside the range of an %s index, ±%g", value,
                  scalar_name(index_type), scalar_largest(index_type));
    error_wrap(error, "row %" PRIu64 ", column %zu", row, column);
}

/* ---- Spaces ---- */

const char *metric_name(enum metric metric)
{
    static const char *const names[METRICS] = {"euclidean", "manhattan", "chebyshev", "cosine",
                                               "sphere"};
    return names[metric];
}

static bool round_periods(const struct space *space, double *periods, struct error *error)
{
    if (space->metric == METRIC_COSINE || space->metric == METRIC_SPHERE)
        return FAIL(error, ERROR_INVALID, "the %s metric cannot have a periodic box",
                    metric_name(space->metric));
    for (uint32_t j = 0; j < space->dimensions; j++) {
        double largest = scalar_largest(space->type),
               rounded = scalar_round(space->type, periods[j]);
        if (!(rounded > 0) || (isfinite(periods[j]) && periods[j] > largest))
            return FAIL(error, ERROR_INVALID,
                        "side %u of the box is %g, but must be above 0 and at most %g, or infinite",
                        j, periods[j], largest);
        periods[j] = rounded;
    }
    return true;
}

bool space_init(struct space *space, enum metric metric, enum scalar type, uint32_t columns,
                double *periods, struct error *error)
{
    if (metric == METRIC_SPHERE && columns != 2)
        return FAIL(error, ERROR_INVALID,
                    "the sphere metric takes 2 columns, longitude and latitude, not %u", columns);
    *space = metric == METRIC_SPHERE ? (struct space){SCALAR_F64, 3, metric, .periods = periods}
                                     : (struct space){type, columns, metric, .periods = periods};
    return periods == NULL || round_periods(space, periods, error);
}

/* ---- Periodic axes ---- */

/* This rounds nothing: fmod() is exact, and so is the difference of two numbers within a factor of
 * 2 of each other. A branch on the value's half of the box would be mispredicted half the time. */
static double centred(double value, double period)
{
    if (isinf(period))
        return value;
    if (fabs(value) >= period)
        value = fmod(value, period);
    return value - period * ((2 * value >= period) - (2 * value < -period));
}

void space_centre(const struct space *space, void *points, size_t count)
{
    for (size_t at = 0; at < count * space->dimensions;) {
        for (size_t j = 0; j < space->dimensions; j++, at++)
            scalar_set(space->type, points, at,
                       centred(scalar_get(space->type, points, at), space->periods[j]));
    }
}

double uncentred(enum scalar type, double value, double period)
{
    if (isinf(period))
        return value;
    double moved = scalar_round(type, value < 0 ? value + period : value);
    if (moved < period)
        return moved;
    return type == SCALAR_F32 ? nextafterf((float)period, 0) : nextafter(period, 0);
}

void space_uncentre(const struct space *space, void *points, size_t count)
{
    for (size_t at = 0; at < count * space->dimensions;) {
        for (size_t j = 0; j < space->dimensions; j++, at++) {
            double value = scalar_get(space->type, points, at), period = space->periods[j];
            double moved = scalar_round(space->type, value + period);
            const double either[] = {value, moved}; /* indexed, to spare a branch */
            scalar_set(space->type, points, at, either[(value < 0) & (moved - period == value)]);
        }
    }
}

/* ---- The sphere's trigonometry ----
 *
 * The C library's last bits vary with its version and the CPU, so replicas would disagree. These
 * are the same on every host, and within a few units in the last place. They are Taylor's series,
 * each written as 1 + a (1 + b (1 + ...)) and summed from its small end. */

#define SINE_TERMS 9     /* for up to 45 degrees */
#define ARCSINE_TERMS 24 /* for up to 1/2 */
#define FEW_TERMS 5      /* for up to this: */
#define SMALL 0x1p-6

/* Whole quarter turns come off exactly, so that 360 degrees is 0, and each pole is one point. */
static void trig_sincos(double degrees, double *sine, double *cosine)
{
    degrees = fabs(degrees) > 360 ? fmod(degrees, 360) : degrees;
    double quarters = rint(degrees / 90), x = (degrees - 90 * quarters) * (M_PI / 180);
    double s = 1, c = 1;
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
    /* Unrolled, its divisions are done by the compiler. */
#pragma GCC unroll 24
    for (int n = 2 * terms; n > 0; n -= 2)
        sum = 1 + x * x * ((double)((n - 1) * (n - 1)) / (n * (n + 1))) * sum;
    return x * sum;
}

static double arcsine_series(double x)
{
    return x < SMALL ? sum_terms(x, FEW_TERMS) : sum_terms(x, ARCSINE_TERMS);
}

double trig_arcsine(double value)
{
    /* Neither half may round past the other. */
    bool is_low = value <= 0.5;
    double angle =
        is_low ? arcsine_series(value) : M_PI_2 - 2 * arcsine_series(sqrt((1 - value) / 2));
    return is_low ? MIN(angle, M_PI / 6) : MAX(angle, M_PI / 6);
}

/* ---- Converting rows whose values are in range ---- */

/* Scales rows to length 1. Returns how many come before a zero vector. */
static size_t normalise(const struct space *space, void *points, size_t count)
{
    for (size_t row = 0; row < count; row++) {
        size_t first = row * space->dimensions, end = first + space->dimensions;
        /* Dividing by the largest first keeps the squares from underflowing. */
        double largest = 0, square = 0;
        for (size_t at = first; at < end; at++)
            largest = MAX(largest, fabs(scalar_get(space->type, points, at)));
        if (largest == 0)
            return row;
        for (size_t at = first; at < end; at++) {
            double part = scalar_get(space->type, points, at) / largest;
            square += part * part;
        }
        double length = sqrt(square);
        for (size_t at = first; at < end; at++)
            scalar_set(space->type, points, at,
                       scalar_get(space->type, points, at) / largest / length);
    }
    return count;
}

/* Returns how many rows come before a latitude that is out of range. */
static size_t to_unit_vectors(enum scalar type, const void *angles, size_t count, double *vectors)
{
    for (size_t row = 0; row < count; row++, vectors += 3) {
        double latitude = scalar_get(type, angles, 2 * row + 1), x, y, across;
        if (fabs(latitude) > 90)
            return row;
        trig_sincos(scalar_get(type, angles, 2 * row), &y, &x);
        trig_sincos(latitude, &vectors[2], &across);
        vectors[0] = x * across;
        vectors[1] = y * across;
    }
    return count;
}

/* Returns how many rows were valid. `values` may be `points`, if they are of one type and width. */
static size_t convert(const struct space *space, enum scalar type, const void *values, size_t count,
                      void *points)
{
    if (space->metric == METRIC_SPHERE)
        return to_unit_vectors(type, values, count, points);
    if (values != points)
        scalar_convert(space->type, points, type, values, count * space->dimensions);
    if (space->is_widened) {
        for (size_t at = 0; at < count * space->dimensions; at++)
            ((double *)points)[at] = scalar_round(SCALAR_F32, ((double *)points)[at]);
    }
    if (space->periods != NULL)
        space_centre(space, points, count);
    return space->metric == METRIC_COSINE ? normalise(space, points, count) : count;
}

/* ---- Storing input rows ---- */

/* Values are checked and converted this many at a time, while they are in the cache. */
#define BLOCK_VALUES (2 * MAX_DIMENSIONS)

static void explain_invalid_row(const struct space *space, double last_column, uint64_t row,
                                struct error *error)
{
    if (space->metric == METRIC_SPHERE)
        error_set(error, ERROR_INVALID,
                  "the latitude %.17g is beyond ±90; the columns may be swapped, as longitude (RA) "
                  "must come first",
                  last_column);
    else
        error_set(error, ERROR_INVALID, "a zero vector has no direction, so no cosine distance");
    error_wrap(error, "row %" PRIu64, row);
}

static size_t store_block(const struct space *space, struct input_rows rows, void *points,
                          struct error *error)
{
    double buffer[BLOCK_VALUES];
    size_t columns = space_columns(space);
    void *values = rows.type == space->type && columns == space->dimensions ? points : buffer;
    memcpy(values, rows.values, rows.count * columns * scalar_size(rows.type));

    enum scalar type = space_given_type(space);
    size_t at = scalar_find_invalid(type, rows.type, values, rows.count * columns);
    size_t stored = convert(space, rows.type, values, at / columns, points);
    if (stored == rows.count || error == NULL)
        return stored;
    if (stored < at / columns)
        explain_invalid_row(space, scalar_get(rows.type, values, (stored + 1) * columns - 1),
                            rows.first + stored, error);
    else
        scalar_explain_invalid(type, scalar_get(rows.type, values, at), rows.first + stored,
                               at % columns, error);
    return stored;
}

size_t space_store(const struct space *space, struct input_rows rows, void *points,
                   struct error *error)
{
    size_t point_size = space->dimensions * scalar_size(space->type), stored = 0;
    for (bool valid = true; valid && stored < rows.count;) {
        struct input_rows block = input_rows_after(rows, space, stored);
        /* A block is copied before it is checked, so blocks grow only as valid rows go by. */
        block.count = MIN(block.count, MIN(2 * stored + 1, BLOCK_VALUES / space_columns(space)));
        size_t count = store_block(space, block, (char *)points + stored * point_size, error);
        stored += count;
        valid = count == block.count;
    }
    return stored;
}

/* ---- Keys and distances ---- */

static double value_of(enum scalar type, uint64_t bits)
{
    const union {
        uint64_t bits;
        float f32;
        double f64;
    } stored = {bits};
    return type == SCALAR_F32 ? stored.f32 : stored.f64;
}

/* Rounding can put opposite unit vectors a little more than 2 apart. A float32 root that is taken
 * in float64 still rounds correctly. */
double key_to_distance(const struct key_converter *converter, double key)
{
    if (isinf(key))
        return key;
    switch (converter->metric) {
    case METRIC_EUCLIDEAN:
        return sqrt(key);
    case METRIC_COSINE:
        return MIN(key / 2, 2);
    case METRIC_SPHERE:
        return trig_arcsine(MIN(sqrt(key) / 2, 1)) / M_PI_2 * converter->half_turn;
    default:
        return key;
    }
}

/* The inverse of key_to_distance(), but for rounding. */
static double distance_to_key(const struct key_converter *converter, double distance)
{
    switch (converter->metric) {
    case METRIC_EUCLIDEAN:
        return distance * distance;
    case METRIC_COSINE:
        return 2 * distance;
    case METRIC_SPHERE:
        return pow(2 * sin(MIN(distance / converter->half_turn, 1) * M_PI_2), 2);
    default:
        return distance;
    }
}

void keys_to_distances(const struct key_converter *converter, void *distances, const void *keys,
                       size_t count)
{
    /* The usual cases have loops of their own, which vectorise. */
    if (converter->metric == METRIC_EUCLIDEAN && converter->type == SCALAR_F32) {
        for (size_t i = 0; i < count; i++)
            ((float *)distances)[i] = sqrtf(((const float *)keys)[i]);
    } else if (converter->metric == METRIC_EUCLIDEAN) {
        for (size_t i = 0; i < count; i++)
            ((double *)distances)[i] = sqrt(((const double *)keys)[i]);
    } else {
        for (size_t i = 0; i < count; i++)
            scalar_set(converter->type, distances, i,
                       key_to_distance(converter, scalar_get(converter->type, keys, i)));
    }
}

static bool reports_within(const struct key_converter *converter, uint64_t key, double radius)
{
    return scalar_round(converter->given_type,
                        key_to_distance(converter, value_of(converter->type, key))) <= radius;
}

/* A bisection that starts from a guess, with steps that double, because each query may have a
 * radius of its own. */
uint64_t largest_key_within(const struct key_converter *converter, double radius)
{
    radius = scalar_round(converter->given_type, fabs(radius)); /* -0 is a radius too */
    uint64_t within = 0, beyond = scalar_bits(converter->type, INFINITY);
    if (isinf(radius))
        return beyond - 1;
    uint64_t tried =
        MIN(scalar_bits(converter->type, distance_to_key(converter, radius)), beyond - 1);
    for (uint64_t step = 1; beyond - within > 1; step = MIN(2 * step, beyond - within)) {
        if (reports_within(converter, tried, radius)) {
            within = tried;
            tried += MIN(step, (beyond - within) / 2);
        } else {
            beyond = tried;
            tried -= MIN(step, (beyond - within) / 2);
        }
    }
    return within;
}

uint64_t smallest_key_from(const struct key_converter *converter, double edge)
{
    uint64_t bits = scalar_bits(converter->given_type, fabs(edge));
    return bits == 0 ? 0
                     : largest_key_within(converter, value_of(converter->given_type, bits - 1)) + 1;
}
