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

/* It finds that the coordinates are all tiny, and not all 0; or else two points that differ, but
 * by less than 2^-62 (f32) or 2^-510 (f64) in every coordinate. It takes less memory than
 * the points' tree and its build. Setting `cancel`, which may be NULL, makes it fail soon. */
bool underflow_find(struct underflow *underflow, const struct points *points,
                    const atomic_bool *cancel, struct error *error);

#endif
