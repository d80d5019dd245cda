/* Finds Euclidean points that their type cannot tell apart, because the squares of their gaps
 * underflow. */
#ifndef DAEMON_INDEX_UNDERFLOW_H
#define DAEMON_INDEX_UNDERFLOW_H

#include <stdatomic.h>

#include "daemon/index/points.h"

struct underflow {
    bool found;
    char cause[128]; /* such as "rows 0 and 1 differ by at most 1e-24" */
};

/* Whether any of so many coordinates, in any order, is small enough for there to be anything to
 * find. It is one quick pass. */
bool underflow_is_possible(const struct space *space, const void *coordinates, size_t count);

/* It finds that the coordinates are all tiny, and not all 0; or else two points that differ, but
 * by less than 2^-62 (f32) or 2^-510 (f64) in every coordinate; or else too many pairs that might.
 * It takes less memory than the points' tree and its build. Setting `cancel`, which may be NULL,
 * makes it fail soon. */
bool underflow_find(struct underflow *underflow, const struct points *points,
                    const atomic_bool *cancel, struct error *error);

#endif
