/* A tree as 32 lanes read it: each takes one box of a node, or one point. */
#ifndef KERNELS_TREE_LANES_H
#define KERNELS_TREE_LANES_H

#include "lanes.h"
#include "rounds.h"

INLINE real box_step(real key, search in, global const real *sides, uint j, real coordinate,
                     enum side side)
{
    real low = sides[2 * j * TILE], high = sides[(2 * j + 1) * TILE];
    real least = fmin(fmax(coordinate, low), high) - coordinate;
    real most = fmax(coordinate - low, high - coordinate);
    return side == NEAR ? NEAR_STEP(key, in.periods[j], least, most)
                        : FAR_STEP(key, in.periods[j], least, most);
}

#if ROTATED
INLINE real plain_chain(lanes team, search in, cursor at, const query_place *place, enum side side)
{
    global const real *sides =
        in.plain_boxes + team.lane + (size_t)at.node * (DIMENSIONS * 2 * TILE);
    real key = 0;
#pragma unroll 2
    for (uint j = 0; j < DIMENSIONS; j++)
        key = box_step(key, in, sides, j, in.queries[(size_t)place->row * DIMENSIONS + j], side);
    return key;
}
#endif

INLINE real box_chain(lanes team, search in, cursor at, const query_place *place, real key,
                      enum side side)
{
    global const real *sides = in.boxes + team.lane + (size_t)at.node * (AXES * 2 * TILE);
    EACH_AXIS
    for (uint j = 0; j < AXES; j++)
        key = box_step(key, in, sides, j, place->at[j], side);
    return key;
}

INLINE bits box_key(lanes team, search in, cursor at, const query_place *place)
{
#if ROTATED
    real plain = place->wary && !is_leaf(in, at) ? plain_chain(team, in, at, place, NEAR) : 0;
    /* As integers, so that -0 cannot win: its bits would be beyond every bound. */
    return max(as_signed(box_chain(team, in, at, place, -place->blur, NEAR)), as_signed(plain));
#else
    return as_bits(box_chain(team, in, at, place, 0, NEAR));
#endif
}

/* Nothing in the box has a larger key. */
INLINE bits box_far_key(lanes team, search in, cursor at, const query_place *place)
{
#if ROTATED
    return as_bits(is_leaf(in, at) ? (real)INFINITY : plain_chain(team, in, at, place, FAR));
#else
    return as_bits(box_chain(team, in, at, place, 0, FAR));
#endif
}

/* Nothing in the box comes before this. Ids settle ties, which keeps a query out of a million
 * duplicates. */
INLINE neighbour box_front(lanes team, search in, cursor at, const query_place *place)
{
    return neighbour_of(box_key(team, in, at, place), in.box_ids[at.node * TILE + team.lane]);
}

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

/* Notes the boxes of the trail down to a leaf's parent that are within the cutoff, and returns
 * whether there are any. */
INLINE bool move_bookmark(lanes team, search in, global struct bookmark *mark, uint parent,
                          local const uint *trail, uint cutoff)
{
    uint any_open = 0, mine = parent;
    NO_UNROLL
    for (uint depth = 0; depth < in.levels - 1; depth++) {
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
