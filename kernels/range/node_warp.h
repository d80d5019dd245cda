/* How 32 lanes read a tree on a tour. reader_vector.h has the same functions, for one work-item.
 *
 * `keys` and `words` hold a value for each box of a node, or point of a tile. A set of those is a
 * mask, which all lanes know. */
#ifndef KERNELS_RANGE_NODE_WARP_H
#define KERNELS_RANGE_NODE_WARP_H

#include "kernels/lib/tree_warp.h"

typedef bits keys;
typedef uint words;

/* Runs for each member of a set; AT() reaches only the one in hand. A mask that is made there is
 * whole after team_or(). */
#define EACH_OF(member, team, set) \
    for (uint member = (team).lane, more = lanes_own_bit(team, set); more; more = 0)
#define AT(values, member) (*((void)(member), &(values)))
#define team_or lanes_or
#define team_min lanes_min

#define team_meet lanes_meet
#define TEAM_SIZE TILE

#define near_keys(team, in, at, place) box_key((team).lane, in, at, place)
#define far_keys(team, in, at, place) box_far_key((team).lane, in, at, place)

INLINE keys tile_keys(lanes team, search in, uint tile, const query_row *query)
{
    return point_key(in, tile, team.lane, query);
}

INLINE uint keys_below(lanes team, keys found, bits limit)
{
    return lanes_vote(team, found < limit);
}

INLINE uint word_of(lanes team, const words *values, uint member)
{
    return lanes_from(team, *values, member);
}

/* The value of lane 0, which acts for the team. */
INLINE uint from_leader(lanes team, uint value)
{
    return lanes_from(team, value, 0);
}

#endif
