/* What the walks share: their arguments, a query's ask, and the order of neighbours.
 *
 * Both go down the tree nearest box first, and leave a box once it cannot hold anything that comes
 * before the k-th best so far: the bound.
 *
 * Defines: F64, DIMENSIONS, and DEPTH, the largest k served. */
#ifndef KERNELS_WALK_H
#define KERNELS_WALK_H

#include "layout.h"
#include "real.h"

#define INLINE static inline __attribute__((always_inline))

/* Past a few dozen dimensions, unrolling only costs registers and compile time. */
#define SMALL_ROWS (DIMENSIONS * (F64 + 1) <= 64)
#if SMALL_ROWS
#define EACH_DIMENSION _Pragma("unroll")
#else
#define EACH_DIMENSION _Pragma("unroll 8")
#endif

/* `order` lists the queries leaf buffer by leaf buffer, or is null. `traces` may be null. */
#define WALK_ARGUMENTS                                                                            \
    global const real *restrict tiles, global const uint *restrict ids,                           \
        global const real *restrict boxes, global const uint *restrict box_ids, uint tile_count,  \
        uint levels, uint node_count, global const struct ask *restrict asks, uint ask_count,     \
        global const real *restrict queries, global const uint *restrict order, uint query_count, \
        global bits *restrict found_keys, global uint *restrict found_ids,                        \
        global struct trace *restrict traces

typedef struct {
    bits key;
    uint id;
} neighbour;

INLINE bool before(neighbour a, neighbour b)
{
#if F64
    return (a.key < b.key) | ((a.key == b.key) & (a.id < b.id));
#else
    return as_ulong((uint2)(a.id, a.key)) < as_ulong((uint2)(b.id, b.key));
#endif
}

/* A ticket is a key's leading 27 bits over its lane's number, so that one 32-bit minimum finds
 * both a near key and its owner, in either type. Tickets only set the order of visits and reject
 * what is clearly beyond the bound. Whatever enters an answer is compared in full. */
#define LANE_MASK (TILE - 1)
#define TICKET(high_word, lane) (((high_word) & ~LANE_MASK) | (lane))
#define SPENT 0xffffffffU

/* The largest ticket of any key up to this one. */
INLINE uint cutoff_for(bits key)
{
    return HIGH_WORD(key) | LANE_MASK;
}

/* Whether a ticket within the cutoff is too close to it to tell its key from the bound's. */
INLINE bool too_close(uint ticket, uint cutoff)
{
    return (ticket | LANE_MASK) == cutoff;
}

/* Orders keys whose tickets tie, by the bits that a ticket leaves out. */
INLINE uint fine_print(bits key)
{
    return (uint)(key >> (F64 ? TILE_BITS : 0));
}

/* One query's share of an ask. */
typedef struct {
    uint k;
    uint own;
    uint first_result;
    bits reach;
} question;

INLINE question question_of(uint query, global const struct ask *asks, uint count)
{
    while (count > 1) {
        uint lower = count / 2;
        if (asks[lower].first_query <= query)
            asks += lower;
        count -= lower;
    }
    uint nth = query - asks->first_query;
    return (question){
        .k = asks->k,
        .own = asks->first_own == NO_ID ? NO_ID : asks->first_own + nth,
        .first_result = asks->first_result + nth * asks->k,
        .reach = (bits)asks->reach,
    };
}

/* A node, by its level and its number within that level. */
typedef struct {
    uint level;
    uint level_start;
    uint number;
} cursor;

INLINE cursor at_root(uint levels, uint node_count)
{
    return (cursor){.level = levels - 1, .level_start = node_count - 1, .number = 0};
}

INLINE uint child_of(cursor at, uint ticket)
{
    return at.number * TILE + (ticket & LANE_MASK);
}

INLINE cursor descend(cursor at, uint ticket, uint tile_count)
{
    return (cursor){.level = at.level - 1,
                    .level_start = at.level_start - NODES_AT(at.level - 1, tile_count),
                    .number = child_of(at, ticket)};
}

INLINE cursor ascend(cursor at, uint tile_count)
{
    return (cursor){.level = at.level + 1,
                    .level_start = at.level_start + NODES_AT(at.level, tile_count),
                    .number = at.number / TILE};
}

INLINE size_t node_of(cursor at)
{
    return at.level_start + at.number;
}

#endif
