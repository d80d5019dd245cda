/* The float16 copy of a tree, as its packer and its filter both know it.
 *
 * Points and queries are centred on a leaf, scaled, and rounded to float16. A point's columns are
 * (p, |p|^2 high, |p|^2 low), and a query's are (-2q, 1, 1). */
#ifndef KERNELS_FLUSH_F16_H
#define KERNELS_FLUSH_F16_H

#include "kernels/lib/mma.h"

#define STEPS F16_STEPS(DIMENSIONS)

/* A frame is a leaf's centre, and then its scale. Its halves are [tile][step][lane]. */
#define LEAF_SCALE_SIZE (DIMENSIONS + 1)

INLINE float2 scaled(global const real *leaf_scale, global const real *point, uint stride,
                     uint column)
{
    real2 gap = 0;
    if (column < DIMENSIONS)
        gap.x = point[column * stride] - leaf_scale[column];
    if (column + 1 < DIMENSIONS)
        gap.y = point[(column + 1) * stride] - leaf_scale[column + 1];
    return convert_float2(gap * leaf_scale[DIMENSIONS]);
}

/* Puts the two extra values into a pair of columns, if that is where they belong. */
INLINE float2 with_extras(float2 values, uint column, float2 extras)
{
    return (float2)(column == DIMENSIONS       ? extras.x
                    : column == DIMENSIONS + 1 ? extras.y
                                               : values.x,
                    column + 1 == DIMENSIONS ? extras.x
                    : column == DIMENSIONS   ? extras.y
                                             : values.y);
}

#endif
