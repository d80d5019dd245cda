/* A tree as a CPU reads it: one work-item takes the 32 boxes of a node, or points of a tile, as two
 * vectors. */
#ifndef KERNELS_TREE_VECTOR_H
#define KERNELS_TREE_VECTOR_H

#include "rounds.h"

/* Not fmin() and fmax(): their care for NaN takes a CPU several instructions. */
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

typedef union {
    real16 halves[2];
    bits lanes[TILE];
} keys;

typedef union {
    uint16 halves[2];
    uint lanes[TILE];
} tickets;

INLINE void box_step(keys *sum, global const real16 *sides, uint j, real16 coordinate)
{
    for (uint h = 0; h < 2; h++) {
        real16 above_low = GREATER(coordinate, sides[4 * j + h]);
        real16 nearest = LESSER(above_low, sides[4 * j + 2 + h]);
        sum->halves[h] = KEY_STEP(sum->halves[h], nearest, coordinate);
    }
}

INLINE keys box_chains(search in, cursor at, const query_place *place, real16 start)
{
    global const real16 *sides = (global const real16 *)in.boxes + (size_t)at.node * (AXES * 4);
    keys sum = {{start, start}};
    EACH_AXIS
    for (uint j = 0; j < AXES; j++)
        box_step(&sum, sides, j, place->at[j]);
    return sum;
}

INLINE keys box_keys(search in, cursor at, const query_place *place)
{
#if ROTATED
    keys plain = {{(real16)0, (real16)0}}, sum = box_chains(in, at, place, -place->blur);
    if (place->wary && !is_leaf(in, at)) {
        global const real16 *sides =
            (global const real16 *)in.plain_boxes + (size_t)at.node * (DIMENSIONS * 4);
        for (uint j = 0; j < DIMENSIONS; j++)
            box_step(&plain, sides, j, in.queries[(size_t)place->row * DIMENSIONS + j]);
    }
    /* This way round, -0 cannot win: its bits would be beyond every bound. */
    for (uint h = 0; h < 2; h++)
        sum.halves[h] = GREATER(sum.halves[h], plain.halves[h]);
    return sum;
#else
    return box_chains(in, at, place, 0);
#endif
}

/* Nothing in the box comes before this. Ids settle ties, which keeps a query out of a million
 * duplicates. */
INLINE neighbour box_front(search in, cursor at, const keys *found, uint lane)
{
    return neighbour_of(found->lanes[lane], in.box_ids[(size_t)at.node * TILE + lane]);
}

INLINE keys point_keys(search in, size_t tile, const query_row *query)
{
    global const real16 *points = (global const real16 *)in.tiles + tile * (DIMENSIONS * 2);
    keys sum = {{(real16)0, (real16)0}};
    EACH_DIMENSION
    for (uint j = 0; j < DIMENSIONS; j++) {
        for (uint h = 0; h < 2; h++)
            sum.halves[h] = KEY_STEP(sum.halves[h], points[2 * j + h], (real16)query->at[j]);
    }
    return sum;
}

INLINE tickets tickets_for(keys found)
{
    const uint16 lane = (uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return (tickets){{TICKET(HIGH_WORDS(found.halves[0]), lane),
                      TICKET(HIGH_WORDS(found.halves[1]), lane + 16)}};
}

/* Returns the smallest ticket, and spends it. */
INLINE uint take_next(tickets *open)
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

/* Notes the boxes of the trail down to a leaf's parent that are within the cutoff, and returns
 * whether there are any. */
INLINE bool move_bookmark(search in, global struct bookmark *mark, uint parent,
                          const tickets *trail, uint cutoff)
{
    uint any_open = 0;
    for (uint depth = 0; depth < in.levels - 1; depth++) {
        uint open = 0;
        for (uint lane = 0; lane < TILE; lane++)
            open |= (uint)(trail[depth].lanes[lane] <= cutoff) << lane;
        mark->trail[depth] = open;
        any_open |= open;
    }
    mark->trail[in.levels - 1] = parent;
    return any_open != 0;
}

#endif
