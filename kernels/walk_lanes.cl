/* The walk for GPUs: 32 lanes serve one query, each taking one box of a node or one point of a
 * tile, and together holding the best neighbours so far in their registers.
 *
 * Defines: those of walk.h and lanes.h; GROUP, the work-group's size; and SHALLOW: queries with k
 * up to that belong to another build of this kernel. */
#include "lanes.h"
#include "walk.h"

#define SLOTS (DEPTH / TILE)
#define EACH_SLOT _Pragma("unroll")
#define WORTH_SORTING 4 /* the k at which a sort of a tile beats insertions */

#if SMALL_ROWS
typedef private const real *query_row;
#else
typedef global const real *query_row;
#endif

/* A sorted list of DEPTH entries, SLOTS to a lane. The k that count are the last, so the bound is
 * always in the same register. Those before them are (0, 0), which nothing can displace. */
typedef struct {
    neighbour slots[SLOTS];
    uint cutoff;
} shortlist;

INLINE neighbour neighbour_from(lanes team, neighbour mine, uint source)
{
    bits key = lanes_from(team, (uint)mine.key, source);
#if F64
    key = upsample(lanes_from(team, HIGH_WORD(mine.key), source), (uint)key);
#endif
    return (neighbour){key, lanes_from(team, mine.id, source)};
}

INLINE neighbour neighbour_previous(lanes team, neighbour mine)
{
    bits key = lanes_previous(team, (uint)mine.key);
#if F64
    key = upsample(lanes_previous(team, HIGH_WORD(mine.key)), (uint)key);
#endif
    return (neighbour){key, lanes_previous(team, mine.id)};
}

INLINE neighbour either(bool first, neighbour a, neighbour b)
{
    return (neighbour){first ? a.key : b.key, first ? a.id : b.id};
}

/* Negative for the entries that do not count. */
INLINE int rank_of(lanes team, uint slot, uint k)
{
    return (int)(team.lane * SLOTS + slot + k) - DEPTH;
}

INLINE void shortlist_start(lanes team, shortlist *best, question asked)
{
    EACH_SLOT
    for (uint slot = 0; slot < SLOTS; slot++)
        best->slots[slot] = either(rank_of(team, slot, asked.k) < 0, (neighbour){0, 0},
                                   (neighbour){asked.reach, NO_ID});
    best->cutoff = cutoff_for(asked.reach);
}

/* A newcomer that does not come before the bound changes nothing. */
INLINE void shortlist_insert(lanes team, shortlist *best, neighbour newcomer)
{
    neighbour previous = neighbour_previous(team, best->slots[SLOTS - 1]);
    bool pushed = before(newcomer, previous) & (team.lane != 0);
    EACH_SLOT
    for (uint slot = 0; slot < SLOTS; slot++) {
        neighbour held = best->slots[slot];
        bool displaced = before(newcomer, held);
        best->slots[slot] = either(pushed, previous, either(displaced, newcomer, held));
        previous = held;
        pushed = displaced;
    }
    best->cutoff = lanes_from(team, cutoff_for(best->slots[SLOTS - 1].key), TILE - 1);
}

/* Fills a new list of one slot from a whole tile, by one sort in place of k insertions. Changes
 * nothing unless tickets alone tell apart the k nearest, the one after them, and the reach. */
INLINE bool shortlist_seed(lanes team, shortlist *best, neighbour mine, uint ticket, uint k)
{
    uint sorted = lanes_sort(team, ticket), ceiling = sorted | LANE_MASK;
    bool apart = (lanes_previous(team, ceiling) != ceiling) | (team.lane == 0) | (team.lane > k);
    bool within = (ceiling < best->cutoff) | (team.lane >= k);
    if (!lanes_all(team, apart & within))
        return false;

    int rank = rank_of(team, 0, k);
    uint taken = lanes_from(team, sorted, rank);
    best->slots[0] = either(rank < 0, best->slots[0], neighbour_from(team, mine, taken));
    best->cutoff = lanes_from(team, ceiling, k - 1);
    return true;
}

INLINE bits box_key(lanes team, global const real *boxes, cursor at, query_row query)
{
    global const real *sides = boxes + node_of(at) * (DIMENSIONS * 2 * TILE) + team.lane;
    real key = 0;
    EACH_DIMENSION
    for (uint j = 0; j < DIMENSIONS; j++) {
        real nearest = fmin(fmax(query[j], sides[2 * j * TILE]), sides[(2 * j + 1) * TILE]);
        key = KEY_STEP(key, nearest, query[j]);
    }
    return as_bits(key);
}

INLINE bits point_key(lanes team, global const real *tiles, size_t tile, query_row query)
{
    global const real *point = tiles + tile * (DIMENSIONS * TILE) + team.lane;
    real key = 0;
    EACH_DIMENSION
    for (uint j = 0; j < DIMENSIONS; j++)
        key = KEY_STEP(key, point[j * TILE], query[j]);
    return as_bits(key);
}

INLINE uint ticket_for(lanes team, bits key)
{
    return TICKET(HIGH_WORD(key), team.lane);
}

INLINE void read_tile(lanes team, shortlist *best, global const real *tiles, global const uint *ids,
                      size_t tile, query_row query, question asked, bool first)
{
    neighbour mine = {point_key(team, tiles, tile, query), NO_ID};
    uint ticket = ticket_for(team, mine.key);
    /* Most tiles hold nothing, and their ids are not worth fetching. */
    if (lanes_min(team, ticket) > best->cutoff)
        return;
    mine.id = ids[tile * TILE + team.lane];
    ticket = mine.id == asked.own ? SPENT : ticket;
    if (SLOTS == 1 && first && asked.k >= WORTH_SORTING &&
        shortlist_seed(team, best, mine, ticket, asked.k))
        return;

    for (uint next = lanes_min(team, ticket); next <= best->cutoff;) {
        ticket = ticket == next ? SPENT : ticket;
        neighbour newcomer = neighbour_from(team, mine, next);
        next = lanes_min(team, ticket);
        shortlist_insert(team, best, newcomer);
    }
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void walk(WALK_ARGUMENTS)
{
    LANES_BEGIN(team);
    local uint unvisited[MAX_LEVELS - 1][GROUP]; /* the tickets of the nodes above */

    uint turn = (uint)get_group_id(0) * (GROUP / TILE);
    if (GROUP > TILE)
        turn += (uint)get_local_id(0) / TILE;
    if (turn >= query_count)
        return;
    uint row = order ? order[turn] : turn;
    question asked = question_of(row, asks, ask_count);
    if (asked.k <= SHALLOW || asked.k > DEPTH)
        return;

#if SMALL_ROWS
    real query[DIMENSIONS];
    EACH_DIMENSION
    for (uint j = 0; j < DIMENSIONS; j++)
        query[j] = queries[(size_t)row * DIMENSIONS + j];
#else
    query_row query = queries + (size_t)row * DIMENSIONS;
#endif

    shortlist best;
    shortlist_start(team, &best, asked);
    uint tiles_read = 0;
    cursor at = at_root(levels, node_count);
    uint ticket = ticket_for(team, box_key(team, boxes, at, query));

    for (;;) {
        uint next = lanes_min(team, ticket);
        if (too_close(next, best.cutoff)) {
            /* Ids settle ties, which keeps a query out of a million duplicates. */
            neighbour bound = neighbour_from(team, best.slots[SLOTS - 1], TILE - 1);
            neighbour box = {box_key(team, boxes, at, query),
                             box_ids[node_of(at) * TILE + team.lane]};
            ticket = before(box, bound) ? ticket : SPENT;
            /* Far from the data all tickets tie, and lane order could be farthest first. */
            uint fine = ticket != SPENT ? fine_print(box.key) : SPENT;
            next = lanes_min(team, fine == lanes_min(team, fine) ? ticket : SPENT);
        }
        ticket = ticket == next ? SPENT : ticket;

        if (next > best.cutoff) {
            if (at.level == levels - 1)
                break;
            ticket = unvisited[at.level][get_local_id(0)];
            at = ascend(at, tile_count);
        } else if (at.level > 0) {
            at = descend(at, next, tile_count);
            unvisited[at.level][get_local_id(0)] = ticket;
            ticket = ticket_for(team, box_key(team, boxes, at, query));
        } else {
            read_tile(team, &best, tiles, ids, child_of(at, next), query, asked, tiles_read == 0);
            tiles_read++;
        }
    }

    EACH_SLOT
    for (uint slot = 0; slot < SLOTS; slot++) {
        int rank = rank_of(team, slot, asked.k);
        if (rank >= 0) {
            found_keys[asked.first_result + rank] = best.slots[slot].key;
            found_ids[asked.first_result + rank] = best.slots[slot].id;
        }
    }
    if (traces && team.lane == 0)
        traces[row] = (struct trace){LANES_WALK, DEPTH, turn, tiles_read};
}
