/* The walk for CPUs: a work-item serves a run of queries one by one, and takes the 32 boxes of a
 * node or points of a tile as two vectors. The best neighbours so far are the result row itself.
 *
 * Defines: those of walk.h. */
#include "walk.h"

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

typedef struct {
    global bits *keys;
    global uint *ids;
    uint last;
    uint cutoff;
} shortlist;

INLINE neighbour entry_at(const shortlist *best, uint rank)
{
    return (neighbour){best->keys[rank], best->ids[rank]};
}

INLINE void set_entry(shortlist *best, uint rank, neighbour entry)
{
    best->keys[rank] = entry.key;
    best->ids[rank] = entry.id;
}

/* Until the list is full, newcomers start from its end so far and the bound stays the reach. */
INLINE void shortlist_insert(shortlist *best, uint *filled, neighbour newcomer)
{
    if (!before(newcomer, entry_at(best, best->last)))
        return;
    uint rank = LESSER(*filled, best->last);
    *filled = rank + 1;
    for (; rank > 0 && before(newcomer, entry_at(best, rank - 1)); rank--)
        set_entry(best, rank, entry_at(best, rank - 1));
    set_entry(best, rank, newcomer);
    best->cutoff = cutoff_for(best->keys[best->last]);
}

INLINE keys box_keys(global const real *boxes, cursor at, global const real *query)
{
    global const real16 *sides = (global const real16 *)boxes + node_of(at) * (DIMENSIONS * 4);
    keys sum = {{(real16)0, (real16)0}};
    EACH_DIMENSION
    for (uint j = 0; j < DIMENSIONS; j++) {
        real16 q = query[j];
        for (uint h = 0; h < 2; h++) {
            real16 above_low = GREATER(q, sides[4 * j + h]);
            real16 nearest = LESSER(above_low, sides[4 * j + 2 + h]);
            sum.halves[h] = KEY_STEP(sum.halves[h], nearest, q);
        }
    }
    return sum;
}

INLINE keys point_keys(global const real *tiles, size_t tile, global const real *query)
{
    global const real16 *points = (global const real16 *)tiles + tile * (DIMENSIONS * 2);
    keys sum = {{(real16)0, (real16)0}};
    EACH_DIMENSION
    for (uint j = 0; j < DIMENSIONS; j++) {
        for (uint h = 0; h < 2; h++)
            sum.halves[h] = KEY_STEP(sum.halves[h], points[2 * j + h], (real16)query[j]);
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

INLINE void read_tile(shortlist *best, uint *filled, global const real *tiles,
                      global const uint *ids, size_t tile, global const real *query, uint own)
{
    keys found = point_keys(tiles, tile, query);
    tickets open = tickets_for(found);
    for (uint next = take_next(&open); next <= best->cutoff; next = take_next(&open)) {
        uint lane = next & LANE_MASK;
        neighbour newcomer = {found.lanes[lane], ids[tile * TILE + lane]};
        if (newcomer.id != own)
            shortlist_insert(best, filled, newcomer);
    }
}

/* take_next() for boxes whose tickets all tie with the bound's. Spending those that lose on ids
 * keeps a query out of a million duplicates; and far from the data, where all tickets tie, lane
 * order could be farthest first. */
INLINE uint settle_ties(tickets *open, keys found, global const uint *smallest_ids, neighbour bound)
{
    uint nearest = TILE;
    for (uint lane = 0; lane < TILE; lane++) {
        if (!before((neighbour){found.lanes[lane], smallest_ids[lane]}, bound))
            open->lanes[lane] = SPENT;
        if (open->lanes[lane] != SPENT &&
            (nearest == TILE || found.lanes[lane] < found.lanes[nearest]))
            nearest = lane;
    }
    if (nearest == TILE)
        return SPENT;
    uint next = open->lanes[nearest];
    open->lanes[nearest] = SPENT;
    return next;
}

kernel __attribute__((reqd_work_group_size(1, 1, 1))) void walk(WALK_ARGUMENTS)
{
    uint share = (query_count + get_global_size(0) - 1) / get_global_size(0);
    uint first_turn = get_global_id(0) * share;

    for (uint turn = first_turn; turn < min(first_turn + share, query_count); turn++) {
        uint row = order ? order[turn] : turn;
        question asked = question_of(row, asks, ask_count);
        global const real *query = queries + (size_t)row * DIMENSIONS;

        shortlist best = {found_keys + asked.first_result, found_ids + asked.first_result,
                          asked.k - 1, cutoff_for(asked.reach)};
        for (uint rank = 0; rank < asked.k; rank++)
            set_entry(&best, rank, (neighbour){asked.reach, NO_ID});
        uint filled = 0, tiles_read = 0;

        tickets unvisited[MAX_LEVELS - 1]; /* those of the nodes above */
        cursor at = at_root(levels, node_count);
        tickets open = tickets_for(box_keys(boxes, at, query));

        for (;;) {
            tickets untaken = open;
            uint next = take_next(&open);
            if (too_close(next, best.cutoff)) {
                next = settle_ties(&untaken, box_keys(boxes, at, query),
                                   box_ids + node_of(at) * TILE, entry_at(&best, best.last));
                open = untaken;
            }

            if (next > best.cutoff) {
                if (at.level == levels - 1)
                    break;
                open = unvisited[at.level];
                at = ascend(at, tile_count);
            } else if (at.level > 0) {
                at = descend(at, next, tile_count);
                unvisited[at.level] = open;
                open = tickets_for(box_keys(boxes, at, query));
            } else {
                read_tile(&best, &filled, tiles, ids, child_of(at, next), query, asked.own);
                tiles_read++;
            }
        }
        if (traces)
            traces[row] = (struct trace){WALK_VECTOR, DEPTH, turn, tiles_read};
    }
}
