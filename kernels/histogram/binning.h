/* Finds the bins of a handful of values. The histogram is the gauge's own part.
 *
 * Defines: those of bins.h. */
#ifndef KERNELS_HISTOGRAM_BINNING_H
#define KERNELS_HISTOGRAM_BINNING_H

#include "kernels/layout.h"
#include "kernels/lib/bins.h"

/* A bisection's last steps, from a range of this many bins, are unrolled. */
#define SHORT_RANGE 128U

INLINE bits ordinal_of(real value)
{
    const bits sign = (bits)1 << (8 * sizeof(bits) - 1);
    return ORDINAL(as_bits(value), sign);
}

/* Rounding keeps places in the order of their values, so only the nearest edge can be in doubt. */
INLINE uint even_bin(histogram column, struct bin_spec bin_spec, real value)
{
    real place = (value - as_real((bits)bin_spec.origin)) * as_real((bits)bin_spec.scale);
    place = GREATER(place, (real)0);
    place = LESSER(place, (real)(column.count - SPARE_RESULTS));
    real nearest = rint(place);
    uint edge = (uint)nearest;
#if SPILLED
    /* Global memory is worth sparing. */
    bool is_near_edge = fabs(place - nearest) <= as_real((bits)bin_spec.error_bound);
#else
    bool is_near_edge = true;
#endif
    return edge + (is_near_edge ? ordinal_of(value) >= (bits)column.edges[edge] : place > nearest);
}

/* Moves each value that many bins on, if it belongs there or beyond. Offsets are in bytes, which
 * spares a GPU a quarter of its instructions. */
INLINE void advance(histogram column, const real values[STRIP], uint offsets[STRIP], uint bins)
{
    UNROLL
    for (uint i = 0; i < STRIP; i++) {
        uint next = offsets[i] + bins * EDGE_SIZE;
        offsets[i] = ordinal_of(values[i]) >= edge_at(column, next - EDGE_SIZE) ? next : offsets[i];
    }
}

/* The bins of the least and the greatest. Points lie close together, so those often leave few. */
INLINE uint2 bracket(histogram column, const real values[STRIP])
{
    bits least = ~(bits)0, greatest = 0;
    UNROLL
    for (uint i = 0; i < STRIP; i++) {
        least = min(least, ordinal_of(values[i]));
        greatest = max(greatest, ordinal_of(values[i]));
    }
    uint low = 0, high = 0;
    for (uint left = column.count; left > 1; left -= left / 2) {
        low += least >= (bits)column.edges[low + left / 2 - 1] ? left / 2 : 0;
        high += greatest >= (bits)column.edges[high + left / 2 - 1] ? left / 2 : 0;
    }
    return (uint2)(low, high);
}

/* For all the values in step, so that no read waits for another's. */
INLINE void bisect(histogram column, const real values[STRIP], uint bins[STRIP])
{
    uint2 ends = bracket(column, values);
    uint offsets[STRIP], left = ends.y - ends.x + 1;
    UNROLL
    for (uint i = 0; i < STRIP; i++)
        offsets[i] = ends.x * EDGE_SIZE;
    for (; left > SHORT_RANGE; left -= left / 2)
        advance(column, values, offsets, left / 2);
    if (left > 1) {
        /* One odd step leaves a power of two, so that the rest are constants. */
        uint power = 1U << (31 - clz(left - 1));
        advance(column, values, offsets, left - power);
        UNROLL
        for (uint step = SHORT_RANGE / 4; step > 0; step /= 2) {
            if (step < power)
                advance(column, values, offsets, step);
        }
    }
    UNROLL
    for (uint i = 0; i < STRIP; i++)
        bins[i] = offsets[i] / EDGE_SIZE;
}

INLINE void bins_of_strip(histogram column, struct bin_spec bin_spec, const real values[STRIP],
                          uint bins[STRIP])
{
    if (bin_spec.scale == 0) {
        bisect(column, values, bins);
        return;
    }
    UNROLL
    for (uint i = 0; i < STRIP; i++)
        bins[i] = even_bin(column, bin_spec, values[i]);
}

INLINE uint bin_of_value(histogram column, struct bin_spec bin_spec, real value)
{
    return bin_spec.scale == 0 ? find_bin(column, ordinal_of(value), BIN_BELOW, column.count - 1)
                               : even_bin(column, bin_spec, value);
}

#endif
