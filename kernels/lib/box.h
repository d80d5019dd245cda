/* The keys of one box of a node, as one work-item computes them. */
#ifndef KERNELS_LIB_BOX_H
#define KERNELS_LIB_BOX_H

#include "kernels/lib/search.h"

INLINE real box_step(real key, search in, global const real *sides, uint j, real coordinate,
                     enum side side)
{
    real low = sides[2 * j * TILE], high = sides[(2 * j + 1) * TILE];
    real least = fmin(fmax(coordinate, low), high) - coordinate;
    real most = fmax(coordinate - low, high - coordinate);
    return side == NEAR ? NEAR_STEP(key, in.periods[j], least, low, high, coordinate)
                        : FAR_STEP(key, in.periods[j], most, low, high, coordinate);
}

#if ROTATED
INLINE real plain_chain(uint box, search in, cursor at, const projected_query *projected,
                        enum side side)
{
    global const real *sides = in.plain_boxes + box + (size_t)at.node * (DIMENSIONS * 2 * TILE);
    real key = 0;
#pragma unroll 2
    for (uint j = 0; j < DIMENSIONS; j++)
        key =
            box_step(key, in, sides, j, in.queries[(size_t)projected->row * DIMENSIONS + j], side);
    return key;
}
#endif

INLINE real box_chain(uint box, search in, cursor at, const projected_query *projected, real key,
                      enum side side)
{
    global const real *sides = in.boxes + box + (size_t)at.node * (AXES * 2 * TILE);
    EACH_AXIS
    for (uint j = 0; j < AXES; j++)
        key = box_step(key, in, sides, j, projected->at[j], side);
    return key;
}

INLINE bits box_key(uint box, search in, cursor at, const projected_query *projected)
{
#if ROTATED
    real plain = projected->uses_plain_boxes && !is_leaf(in, at)
                     ? plain_chain(box, in, at, projected, NEAR)
                     : 0;
    /* As integers, so that -0 cannot win: its bits would be beyond every bound. */
    return max(as_signed(box_chain(box, in, at, projected, -projected->margin, NEAR)),
               as_signed(plain));
#else
    return as_bits(box_chain(box, in, at, projected, 0, NEAR));
#endif
}

/* The far key: no point in the box has a larger one. */
INLINE bits box_far_key(uint box, search in, cursor at, const projected_query *projected)
{
#if ROTATED
    return as_bits(is_leaf(in, at) ? (real)INFINITY : plain_chain(box, in, at, projected, FAR));
#else
    return as_bits(box_chain(box, in, at, projected, 0, FAR));
#endif
}

/* No point in the box comes before this neighbour. Ids settle ties, which keeps a query out of a
 * million duplicates. */
INLINE neighbour box_lower_bound(uint box, search in, cursor at, const projected_query *projected)
{
    return neighbour_of(box_key(box, in, at, projected), in.box_ids[at.node * TILE + box]);
}

#endif
