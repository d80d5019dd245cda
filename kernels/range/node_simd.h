/* How a CPU reads a node or a tile in a range traversal: as node_warp.h does, with a subgroup of
 * one work-item, which is a whole work-group. */
#ifndef KERNELS_RANGE_NODE_SIMD_H
#define KERNELS_RANGE_NODE_SIMD_H

#include "kernels/lib/tree_simd.h"

typedef struct {
    uint lane;
} subgroup;

typedef packed_keys words;

#define BACKEND BACKEND_VECTOR
#define SUBGROUP_BEGIN(name) const subgroup name = {0}
#define SUBGROUPS 1
#define SUBGROUP_SIZE 1
#define subgroup_in_group() 0

#define EACH_OF(member, sg, set) \
    for (uint rest = (set), member; member = lowest(rest), rest != 0; rest &= rest - 1)
#define AT(values, member) (values).lane[member]
#define subgroup_or(sg, mask) (mask)
#define subgroup_min(sg, value) (value)
#define subgroup_barrier(sg)

#define near_keys(sg, in, at, projected) box_keys(in, at, projected)
#define far_keys(sg, in, at, projected) box_far_keys(in, at, projected)
#define tile_keys(sg, in, tile, query) point_keys(in, tile, query)

/* A whole tile costs a CPU little more than some of its quarters. */
#define candidate_keys(sg, in, tile, query, quarters) point_keys(in, tile, query)

#define word_of(sg, values, member) (values)->lane[member]
#define from_leader(sg, value) (value)

INLINE uint keys_below(subgroup sg, keys found, bits limit)
{
    uint below = 0;
    UNROLL
    for (uint lane = 0; lane < TILE; lane++)
        below |= (uint)(found.lane[lane] < limit) << lane;
    return below;
}

#endif
