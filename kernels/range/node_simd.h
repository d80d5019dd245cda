/* How a CPU reads a tree on a tour: as reader_lanes.h does, with a team of one work-item, which is
 * a whole work-group. */
#ifndef KERNELS_RANGE_NODE_SIMD_H
#define KERNELS_RANGE_NODE_SIMD_H

#include "kernels/lib/tree_simd.h"

typedef struct {
    uint lane;
} lanes;

typedef tickets words;

#define LANES_WALK BACKEND_VECTOR
#define LANES_BEGIN(name) const lanes name = {0}
#define TEAMS 1
#define TEAM_SIZE 1
#define team_in_group() 0

#define EACH_OF(member, team, set) \
    for (uint rest = (set), member; member = lowest(rest), rest != 0; rest &= rest - 1)
#define AT(values, member) (values).lanes[member]
#define team_or(team, mask) (mask)
#define team_min(team, value) (value)
#define team_meet(team)

#define near_keys(team, in, at, place) box_keys(in, at, place)
#define far_keys(team, in, at, place) box_far_keys(in, at, place)
#define tile_keys(team, in, tile, query) point_keys(in, tile, query)

#define word_of(team, values, member) (values)->lanes[member]
#define from_leader(team, value) (value)

INLINE uint keys_below(lanes team, keys found, bits limit)
{
    uint below = 0;
    UNROLL
    for (uint lane = 0; lane < TILE; lane++)
        below |= (uint)(found.lanes[lane] < limit) << lane;
    return below;
}

#endif
