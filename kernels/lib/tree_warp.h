/* A tree as 32 lanes read it: each takes one box of a node, or one point. */
#ifndef KERNELS_LIB_TREE_WARP_H
#define KERNELS_LIB_TREE_WARP_H

#include "kernels/flush/flush.h"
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

INLINE uint ticket_for(lanes team, bits key)
{
    return lanes_tag(team, HIGH_WORD(key));
}

/* A lane's tickets for the nodes above the leaves, by their depth. */
#define TRAIL_BEGIN(name)                            \
    local uint name##_all[(MAX_LEVELS - 1) * GROUP]; \
    local uint *const name = name##_all + (uint)get_local_id(0)
#define TRAIL(trail, depth) (trail)[(depth)*GROUP]

/* Notes the boxes of the trail down to its `last` node that are within the cutoff, and returns
 * whether there are any. */
INLINE bool move_bookmark(lanes team, search in, global struct bookmark *mark, cursor last,
                          local const uint *trail, uint cutoff)
{
    uint any_open = 0, mine = team.lane == in.levels - 1 ? first_parent(in, last).node : 0;
    NO_UNROLL
    for (uint depth = 0; depth <= last.depth; depth++) {
        uint open = lanes_vote(team, TRAIL(trail, depth) <= cutoff);
        mine = team.lane == depth ? open : mine;
        any_open |= open;
    }
    if (team.lane < in.levels)
        mark->trail[team.lane] = mine;
    return any_open != 0;
}

INLINE neighbour neighbour_from(lanes team, neighbour mine, uint source)
{
    bits key = lanes_from(team, (uint)mine.key, source);
#if F64
    key = upsample(lanes_from(team, HIGH_WORD(mine.key), source), (uint)key);
#endif
    return neighbour_of(key, lanes_from(team, mine.id, source));
}

#endif
