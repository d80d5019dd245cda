/* How a subgroup reads a node or a tile in a range traversal. node_simd.h has the same functions,
 * for one work-item.
 *
 * `keys` and `words` hold a value for each box of a node, or point of a tile. A set of those is a
 * mask, which all lanes know. */
#ifndef KERNELS_RANGE_NODE_WARP_H
#define KERNELS_RANGE_NODE_WARP_H

#include "kernels/lib/tree_warp.h"

typedef bits keys;
typedef uint words;

/* Runs for each member of a set; AT() reaches only the one in hand. A mask that is made there is
 * whole after subgroup_or(). */
#define EACH_OF(member, sg, set) \
    for (uint member = (sg).lane, more = lane_is_in(sg, set); more; more = 0)
#define AT(values, member) (*((void)(member), &(values)))
#define SUBGROUP_SIZE TILE

#define near_keys(sg, in, at, projected) box_key((sg).lane, in, at, projected)
#define far_keys(sg, in, at, projected) box_far_key((sg).lane, in, at, projected)

INLINE keys tile_keys(subgroup sg, search in, uint tile, const query_row *query)
{
    return point_key(in, tile, sg.lane, query);
}

/* As tile_keys(), but only the quarters whose word is not 0 are read. The rest are beyond any
 * range. */
INLINE keys candidate_keys(subgroup sg, search in, uint tile, const query_row *query,
                           uint4 quarters)
{
    uint2 own_half = sg.lane < 2 * GROUP8 ? quarters.lo : quarters.hi;
    bool is_read = (sg.lane & GROUP8 ? own_half.y : own_half.x) != 0;
    return is_read ? tile_keys(sg, in, tile, query) : as_bits((real)INFINITY);
}

INLINE uint keys_below(subgroup sg, keys found, bits limit)
{
    return subgroup_ballot(sg, found < limit);
}

INLINE uint word_of(subgroup sg, const words *values, uint member)
{
    return subgroup_shuffle(sg, *values, member);
}

/* The value of lane 0, which acts for the subgroup. */
INLINE uint from_leader(subgroup sg, uint value)
{
    return subgroup_shuffle(sg, value, 0);
}

#endif
