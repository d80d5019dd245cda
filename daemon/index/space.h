/* A metric space: what an index's coordinates mean, how an input row becomes a stored point, and
 * how a key becomes a distance.
 *
 * Each metric but dot comes down to one of three norms of the difference between two stored points.
 * For that, a cosine row is scaled to length 1, a place on the sphere becomes a unit vector, and a
 * periodic axis wraps into [-period / 2, period / 2). That is exact, where wrapping into [0,
 * period) would round a small negative value. */
#ifndef DAEMON_INDEX_SPACE_H
#define DAEMON_INDEX_SPACE_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/scalar.h"
#include "kernels/lib/space.h"

/* ---- Arrays of coordinates ---- */

void scalar_convert(enum scalar to_type, void *to, enum scalar from_type, const void *from,
                    size_t count);

/* Returns the position of the first value that an index of `index_type` cannot take, or `count`. */
size_t scalar_find_invalid(enum scalar index_type, enum scalar type, const void *values,
                           size_t count);

/* ---- Spaces ---- */

#define MAX_DIMENSIONS 4096

/* With only the type and the dimensions set, a space is Euclidean. */
struct space {
    enum scalar type;
    uint32_t dimensions; /* of a stored point */
    enum metric metric;
    const double *periods; /* borrowed: NULL, or one for each dimension, which may be infinite */
    bool is_widened;       /* from f32 to f64, because squared gaps would underflow */
};

const char *metric_name(enum metric metric);

/* Makes the space for input rows of that type and width. `periods` may be NULL; they are checked,
 * and rounded in place. */
bool space_init(struct space *space, enum metric metric, enum scalar type, uint32_t columns,
                double *periods, struct error *error);

/* The type that rows, radii and edges are rounded to, so that widening moves none past a point. */
static inline enum scalar space_given_type(const struct space *space)
{
    return space->is_widened ? SCALAR_F32 : space->type;
}

static inline struct space space_widened(struct space space)
{
    space.type = SCALAR_F64;
    space.is_widened = true;
    return space;
}

/* The width of an input row. */
static inline uint32_t space_columns(const struct space *space)
{
    return space->metric == METRIC_SPHERE ? 2 : space->dimensions;
}

/* Whether a stored point is the row that was given, but for wrapping. */
static inline bool space_keeps_columns(const struct space *space)
{
    return space->metric != METRIC_COSINE && space->metric != METRIC_SPHERE;
}

static inline enum norm space_norm(const struct space *space)
{
    return space->metric == METRIC_MANHATTAN   ? NORM_SUM
           : space->metric == METRIC_CHEBYSHEV ? NORM_LARGEST
           : space->metric == METRIC_DOT       ? NORM_DOT
                                               : NORM_SQUARES;
}

/* The period is infinite for an axis that does not wrap. */
static inline double space_period(const struct space *space, size_t dimension)
{
    return space->periods != NULL ? space->periods[dimension] : INFINITY;
}

/* ---- Periodic axes ---- */

/* Wraps the points of a periodic space, in place. */
void space_centre(const struct space *space, void *points, size_t count);

/* A stored coordinate as histograms and extents show it: the nearest value in [0, period). */
double uncentred(enum scalar type, double value, double period);

/* Moves the coordinates of a periodic space into [0, period), except any that this would round. So
 * space_centre() undoes it. */
void space_uncentre(const struct space *space, void *points, size_t count);

/* ---- Input rows ---- */

/* Rows as a client gives them. They need not be aligned. */
struct input_rows {
    enum scalar type;
    const void *values;
    size_t count;
    uint64_t first; /* the number that an error gives the first */
};

static inline struct input_rows input_rows_after(struct input_rows rows, const struct space *space,
                                                 size_t count)
{
    size_t bytes = count * space_columns(space) * scalar_size(rows.type);
    return (struct input_rows){rows.type, (const char *)rows.values + bytes, rows.count - count,
                               rows.first + count};
}

/* Stores rows up to the first invalid one, and returns how many. `error` then says what is wrong
 * with that one, unless it is NULL. `points` has room for them all. Its time goes by the rows that
 * it stores, so it can be called again after each invalid one. */
size_t space_store(const struct space *space, struct input_rows rows, void *points,
                   struct error *error);

/* ---- Keys and distances ----
 *
 * A larger key never reports a smaller distance.
 *
 * A key is passed as bits that order as it does: its own, as a norm is never negative, or under dot
 * its ordinal. A radius or an edge is compared with a distance after both are rounded to the given
 * type.
 */

#define DEGREES 180.0

struct key_converter {
    enum scalar type;
    enum metric metric;
    double half_turn; /* the distance from pole to pole of a sphere, which sets its unit */
    enum scalar given_type;
};

/* A converter to distances in the coordinates' own unit. */
static inline struct key_converter key_converter_for(const struct space *space)
{
    return (struct key_converter){space->type, space->metric, DEGREES, space_given_type(space)};
}

/* The inverse of key_get(). */
uint64_t key_bits(const struct key_converter *converter, double key);

/* These turn an array of keys from their bits into numbers of the index's type, and back. */
void keys_from_bits(const struct key_converter *converter, void *keys, size_t count);
void keys_to_bits(const struct key_converter *converter, void *keys, size_t count);

/* In float64, and still to be rounded. */
static inline double key_to_distance(const struct key_converter *converter, double key)
{
    return metric_distance(converter->metric, converter->half_turn, key);
}

void keys_to_distances(const struct key_converter *converter, void *distances, const void *keys,
                       size_t count);

/* The largest finite key that reports at most `radius`. Squaring a radius, say, would lose points
 * that lie exactly on it. */
uint64_t largest_key_within(const struct key_converter *converter, double radius);

/* The smallest key that reports at least `edge`; infinity, if no finite one does. */
uint64_t smallest_key_from(const struct key_converter *converter, double edge);

#endif
