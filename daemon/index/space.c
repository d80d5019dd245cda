#include "daemon/index/space.h"

#include <float.h>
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
    size_t at = 0;
    while (count - at >= CHECK_BLOCK &&
           block_is_valid(type, values, at, scalar_largest(index_type)))
        at += CHECK_BLOCK;
    while (at < count && coordinate_is_valid(index_type, scalar_get(type, values, at)))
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
    static const char *const names[METRICS] = {"euclidean", "manhattan", "chebyshev",
                                               "cosine",    "sphere",    "dot"};
    return names[metric];
}

static bool round_periods(const struct space *space, double *periods, struct error *error)
{
    if (!space_keeps_columns(space) || space->metric == METRIC_DOT)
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

/* ---- Converting rows whose values are in range ---- */

/* Returns how many rows were valid. `values` may be `points`, if they are of one type and width. */
static size_t convert(const struct space *space, enum scalar type, const void *values, size_t count,
                      void *points)
{
    size_t row = 0;
    if (space->metric == METRIC_SPHERE) {
        while (row < count &&
               to_unit_vector(type, (const char *)values + 2 * row * scalar_size(type),
                              (double *)points + 3 * row))
            row++;
        return row;
    }
    if (values != points)
        scalar_convert(space->type, points, type, values, count * space->dimensions);
    if (space->is_widened) {
        for (size_t at = 0; at < count * space->dimensions; at++)
            ((double *)points)[at] = scalar_round(SCALAR_F32, ((double *)points)[at]);
    }
    if (space->periods != NULL)
        space_centre(space, points, count);
    if (space->metric != METRIC_COSINE)
        return count;
    size_t size = space->dimensions * scalar_size(space->type);
    while (row < count &&
           to_unit_length(space->type, (char *)points + row * size, space->dimensions))
        row++;
    return row;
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

uint64_t key_bits(const struct key_converter *converter, double key)
{
    uint64_t bits = scalar_bits(converter->type, key), sign = scalar_bits(converter->type, -0.0);
    return converter->metric == METRIC_DOT ? ORDINAL(bits, sign) : bits;
}

void keys_from_bits(const struct key_converter *converter, void *keys, size_t count)
{
    for (size_t i = 0; converter->metric == METRIC_DOT && i < count; i++) {
        uint64_t bits = scalar_bits(converter->type, key_get(METRIC_DOT, converter->type, keys, i));
        memcpy((char *)keys + i * scalar_size(converter->type), &bits,
               scalar_size(converter->type));
    }
}

void keys_to_bits(const struct key_converter *converter, void *keys, size_t count)
{
    for (size_t i = 0; converter->metric == METRIC_DOT && i < count; i++) {
        uint64_t bits = key_bits(converter, scalar_get(converter->type, keys, i));
        memcpy((char *)keys + i * scalar_size(converter->type), &bits,
               scalar_size(converter->type));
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
    if (converter->metric == METRIC_DOT) {
        double largest = converter->type == SCALAR_F32 ? FLT_MAX : DBL_MAX;
        return key_bits(converter, fmin(fmax(radius, -largest), largest));
    }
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
    if (converter->metric == METRIC_DOT)
        return key_bits(converter, edge);
    uint64_t bits = scalar_bits(converter->given_type, fabs(edge));
    return bits == 0 ? 0
                     : largest_key_within(converter, value_of(converter->given_type, bits - 1)) + 1;
}
