/* The one key of each metric.
 *
 * A pair's key is one chain over its gaps, in column order. A box's near and far keys are the same
 * chain over its least and greatest gaps. Every step is monotonic, so the key of a point lies
 * between those of any box around it, however the steps round.
 *
 * Defines: F64, NORM and PERIODIC. These are macros, to serve scalars and vectors alike. */
#ifndef KERNELS_METRIC_H
#define KERNELS_METRIC_H

#include "layout.h"
#include "real.h"

#define KEY_STEP(key, gap)                     \
    (NORM == NORM_SQUARES ? fma(gap, gap, key) \
     : NORM == NORM_SUM   ? (key) + fabs(gap)  \
                          : GREATER(fabs(gap), key))

/* The shorter of the gap and the way round. Padding, on an axis that does not wrap, makes the way
 * round NaN, and that loses. */
#if PERIODIC
#define SHORTER(gap, period, other) LESSER((period)-fabs(other), fabs(gap))
#else
#define SHORTER(gap, period, other) (gap)
#endif

#define POINT_STEP(key, period, coordinate, query) \
    KEY_STEP(key, SHORTER((coordinate) - (query), period, (coordinate) - (query)))

/* `least` and `most` are the straight gaps to a box along one axis. */
#define NEAR_STEP(key, period, least, most) KEY_STEP(key, SHORTER(least, period, most))
#define FAR_STEP(key, period, least, most) KEY_STEP(key, SHORTER(most, period, least))

#endif
