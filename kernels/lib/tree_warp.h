/* A tree as 32 lanes read it: each takes one box of a node, or one point. */
#ifndef KERNELS_LIB_TREE_WARP_H
#define KERNELS_LIB_TREE_WARP_H

#include "kernels/lib/box.h"
#include "kernels/lib/subgroup.h"

INLINE bits point_key(search in, uint tile, uint lane, const query_row *query)
{
    global const real *point = in.tiles + lane + (size_t)tile * (DIMENSIONS * TILE);
    real key = 0;
    EACH_DIMENSION
    for (uint j = 0; j < DIMENSIONS; j++)
        key = POINT_STEP(key, in.periods[j], point[j * TILE], query->at[j]);
    return as_bits(key);
}

INLINE uint pack_key(subgroup sg, bits key)
{
    return with_lane_number(sg, HIGH_WORD(key));
}

/* The stack of a traversal: a lane's packed keys for the nodes above the leaves, by their depth. */
#define STACK_BEGIN(name)                            \
    local uint name##_all[(MAX_LEVELS - 1) * GROUP]; \
    local uint *const name = name##_all + (uint)get_local_id(0)
#define STACK(stack, depth) (stack)[(depth)*GROUP]

/* Saves the boxes of the stack, down to its `last` node, that are within the cutoff. Returns
 * whether there are any. */
INLINE bool save_state(subgroup sg, search in, global struct knn_state *state, cursor last,
                       local const uint *stack, uint cutoff)
{
    uint any_open = 0, mine = sg.lane == in.levels - 1 ? first_parent(in, last).node : 0;
    NO_UNROLL
    for (uint depth = 0; depth <= last.depth; depth++) {
        uint open = subgroup_ballot(sg, STACK(stack, depth) <= cutoff);
        mine = sg.lane == depth ? open : mine;
        any_open |= open;
    }
    if (sg.lane < in.levels)
        state->stack[sg.lane] = mine;
    return any_open != 0;
}

INLINE neighbour neighbour_from(subgroup sg, neighbour mine, uint source)
{
    bits key = subgroup_shuffle(sg, (uint)mine.key, source);
#if F64
    key = upsample(subgroup_shuffle(sg, HIGH_WORD(mine.key), source), (uint)key);
#endif
    return neighbour_of(key, subgroup_shuffle(sg, mine.id, source));
}

#endif
