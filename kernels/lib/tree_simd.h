/* A tree as a CPU reads it: one work-item takes the 32 boxes of a node, or points of a tile, as two
 * vectors. */
#ifndef KERNELS_LIB_TREE_SIMD_H
#define KERNELS_LIB_TREE_SIMD_H

#include "kernels/lib/search.h"

typedef union {
    real16 halves[2];
    bits lane[TILE];
} keys;

typedef union {
    uint16 halves[2];
    uint lane[TILE];
} packed_keys;

INLINE void box_step(keys *sum, search in, global const real16 *sides, uint j, real16 coordinate,
                     enum side side)
{
    for (uint h = 0; h < 2; h++) {
        real16 low = sides[4 * j + h], high = sides[4 * j + 2 + h], key = sum->halves[h];
        real16 above_low = GREATER(coordinate, low);
        real16 least = LESSER(above_low, high) - coordinate;
        real16 most = GREATER(coordinate - low, high - coordinate);
        sum->halves[h] = side == NEAR ? NEAR_STEP(key, in.periods[j], least, low, high, coordinate)
                                      : FAR_STEP(key, in.periods[j], most, low, high, coordinate);
    }
}

INLINE keys same_keys(real16 key)
{
    return (keys){{key, key}};
}

#if ROTATED
INLINE keys plain_chains(search in, cursor at, const projected_query *projected, enum side side)
{
    global const real16 *sides =
        (global const real16 *)in.plain_boxes + (size_t)at.node * (DIMENSIONS * 4);
    keys sum = same_keys(0);
    for (uint j = 0; j < DIMENSIONS; j++)
        box_step(&sum, in, sides, j, in.queries[(size_t)projected->row * DIMENSIONS + j], side);
    return sum;
}
#endif

INLINE keys box_chains(search in, cursor at, const projected_query *projected, real start,
                       enum side side)
{
    global const real16 *sides = (global const real16 *)in.boxes + (size_t)at.node * (AXES * 4);
    keys sum = same_keys(start);
    EACH_AXIS
    for (uint j = 0; j < AXES; j++)
        box_step(&sum, in, sides, j, projected->at[j], side);
    return sum;
}

INLINE keys box_keys(search in, cursor at, const projected_query *projected)
{
#if ROTATED
    keys sum = box_chains(in, at, projected, -projected->margin, NEAR);
    keys plain = projected->uses_plain_boxes && !is_leaf(in, at)
                     ? plain_chains(in, at, projected, NEAR)
                     : same_keys(0);
    /* This way round, -0 cannot win: its bits would be beyond every bound. */
    for (uint h = 0; h < 2; h++)
        sum.halves[h] = GREATER(sum.halves[h], plain.halves[h]);
    return sum;
#else
    return box_chains(in, at, projected, 0, NEAR);
#endif
}

/* The far keys: no point in a box has a larger one. */
INLINE keys box_far_keys(search in, cursor at, const projected_query *projected)
{
#if ROTATED
    return is_leaf(in, at) ? same_keys(INFINITY) : plain_chains(in, at, projected, FAR);
#else
    return box_chains(in, at, projected, 0, FAR);
#endif
}

/* No point in the box comes before this neighbour. Ids settle ties, which keeps a query out of a
 * million duplicates. */
INLINE neighbour box_lower_bound(search in, cursor at, const keys *found, uint lane)
{
    return neighbour_of(found->lane[lane], in.box_ids[(size_t)at.node * TILE + lane]);
}

INLINE keys point_keys(search in, size_t tile, const query_row *query)
{
    global const real16 *points = (global const real16 *)in.tiles + tile * (DIMENSIONS * 2);
    keys sum = same_keys(0);
    EACH_DIMENSION
    for (uint j = 0; j < DIMENSIONS; j++) {
        for (uint h = 0; h < 2; h++)
            sum.halves[h] =
                POINT_STEP(sum.halves[h], in.periods[j], points[2 * j + h], query->at[j]);
    }
    return sum;
}

INLINE packed_keys pack_keys(keys found)
{
    const uint16 lane = (uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return (packed_keys){{PACK_KEY(HIGH_WORDS(found.halves[0]), lane),
                          PACK_KEY(HIGH_WORDS(found.halves[1]), lane + 16)}};
}

/* Returns the smallest packed key, and marks it as visited. */
INLINE uint take_next(packed_keys *open)
{
    uint16 sixteen = LESSER(open->halves[0], open->halves[1]);
    uint8 eight = LESSER(sixteen.lo, sixteen.hi);
    uint4 four = LESSER(eight.lo, eight.hi);
    four = LESSER(four, four.zwxy);
    uint next = LESSER(four, four.yxwz).x;
    for (uint h = 0; h < 2; h++)
        open->halves[h] |= as_uint16(open->halves[h] == next);
    return next;
}

/* Saves the boxes of the stack, down to its `last` node, that are within the cutoff. Returns
 * whether there are any. */
INLINE bool save_state(search in, global struct knn_state *state, cursor last,
                       const packed_keys *stack, uint cutoff)
{
    uint any_open = 0;
    for (uint depth = 0; depth < in.levels - 1; depth++) {
        uint open = 0;
        for (uint lane = 0; depth <= last.depth && lane < TILE; lane++)
            open |= (uint)(stack[depth].lane[lane] <= cutoff) << lane;
        state->stack[depth] = open;
        any_open |= open;
    }
    state->stack[in.levels - 1] = first_parent(in, last).node;
    return any_open != 0;
}

INLINE packed_keys open_boxes_within(search in, cursor at, const projected_query *projected,
                                     neighbour bound, uint open)
{
    keys found = box_keys(in, at, projected);
    packed_keys within = pack_keys(found);
    for (uint lane = 0; lane < TILE; lane++) {
        if ((open >> lane & 1) == 0 || !before(box_lower_bound(in, at, &found, lane), bound))
            within.lane[lane] = VISITED;
    }
    return within;
}

/* Rebuilds the stack from a saved state, and returns the last node on it. Inlined, this slows a
 * walk that never resumes by a fifth. */
static inline __attribute__((noinline)) cursor
restore_state(search in, global const struct knn_state *state, packed_keys *stack,
              const projected_query *projected, neighbour bound)
{
    const cursor parent = {state->stack[in.levels - 1], in.levels - 2};
    for (cursor at = parent;; at = ascend(at)) {
        stack[at.depth] = open_boxes_within(in, at, projected, bound, state->stack[at.depth]);
        if (at.depth == 0)
            return parent;
    }
}

#endif
