/* The one key of each metric.
 *
 * A pair's key is one chain over its gaps, in column order. A box's near and far keys are the same
 * chain over its least and greatest gaps. Every step is monotonic, so the key of a point lies
 * between those of any box around it, however the steps round.
 *
 * Defines: F64, NORM and PERIODIC. These are macros, to serve scalars and vectors alike. */
#ifndef KERNELS_LIB_METRIC_H
#define KERNELS_LIB_METRIC_H

#include "kernels/layout.h"
#include "kernels/lib/real.h"

#define KEY_STEP(key, gap)                     \
    (NORM == NORM_SQUARES ? fma(gap, gap, key) \
     : NORM == NORM_SUM   ? (key) + fabs(gap)  \
                          : GREATER(fabs(gap), key))

/* A periodic axis is centred on 0, and the way round is the sum of two distances to its ends. Those
 * are exact near the ends, where the period less the gap would not be. The halves differ only for a
 * period too small to halve exactly. On an axis that does not wrap, the way round is NaN, and that
 * loses. For padding it is -inf, whose magnitude the key takes. */
#if PERIODIC
#define HALF_OF(period) ((real)0.5F * (period))
#define WAY_ROUND(period, magnitude, query) \
    ((HALF_OF(period) - (magnitude)) + ((period)-HALF_OF(period) - fabs(query)))
#define SHORTER(gap, period, magnitude, query) \
    LESSER(WAY_ROUND(period, magnitude, query), fabs(gap))
#else
#define SHORTER(gap, period, magnitude, query) (gap)
#endif

#define POINT_STEP(key, period, coordinate, query) \
    KEY_STEP(key, SHORTER((coordinate) - (query), period, fabs(coordinate), query))

/* Along one axis, a box's sides are `low` and `high`, and its straight gaps run from `least` to
 * `most`. The way round is shortest from its largest magnitude, and longest from its smallest. */
#define NEAR_STEP(key, period, least, low, high, query) \
    KEY_STEP(key, SHORTER(least, period, GREATER(-(low), high), query))
#define FAR_STEP(key, period, most, low, high, query) \
    KEY_STEP(key, SHORTER(most, period, GREATER(GREATER(low, -(high)), (real)0), query))

#endif
