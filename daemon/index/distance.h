/* Keys, and the distances that they report. A larger key never reports a smaller distance.
 *
 * Keys are never negative, so their bit patterns order as they do, and a lone key is passed as its
 * bits. A radius or an edge is compared with a distance after both are rounded to the given type.
 */
#ifndef DAEMON_INDEX_DISTANCE_H
#define DAEMON_INDEX_DISTANCE_H

#include "daemon/index/space.h"

#define DEGREES 180.0

struct key_converter {
    enum scalar type;
    enum metric metric;
    double half_turn; /* the distance from pole to pole of a sphere, which sets its unit */
    enum scalar given_type;
};

/* In the coordinates' own unit. */
static inline struct key_converter key_converter_for(const struct space *space)
{
    return (struct key_converter){space->type, space->metric, DEGREES, space_given_type(space)};
}

void keys_to_distances(const struct key_converter *converter, void *distances, const void *keys,
                       size_t count);

/* The largest finite key that reports at most `radius`. Squaring a radius, say, would lose points
 * that lie exactly on it. */
uint64_t largest_key_within(const struct key_converter *converter, double radius);

/* The smallest key that reports at least `edge`; infinity, if no finite one does. */
uint64_t smallest_key_from(const struct key_converter *converter, double edge);

#endif
