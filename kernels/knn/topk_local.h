/* The best neighbours so far, for k up to DEPTH: in order, in local memory. It has the functions
 * of shortlist_few.h.
 *
 * Newcomers wait until there are enough of them to sort and merge at once. Meanwhile the bound is
 * looser than it could be, which costs a few more tiles and no neighbour. */
#ifndef KERNELS_KNN_TOPK_LOCAL_H
#define KERNELS_KNN_TOPK_LOCAL_H

#include "kernels/lib/tree_warp.h"

#define WORTH_MERGING 24

typedef struct {
    local neighbour *held;    /* DEPTH of them; those after the k-th stay padding */
    local neighbour *waiting; /* up to two tiles */
    uint waiting_count;
    neighbour bound;
    uint cutoff;
} shortlist;

#define SHORTLIST_BEGIN(name)                             \
    local neighbour name##_room[TEAMS][DEPTH + 2 * TILE]; \
    shortlist name = {name##_room[team_in_group()], name##_room[team_in_group()] + DEPTH}

INLINE void note_bound(lanes team, shortlist *best, uint k)
{
    lanes_meet(team);
    best->bound = best->held[k - 1];
    best->cutoff = cutoff_for(best->bound.key);
}

INLINE void shortlist_start(lanes team, shortlist *best, question asked)
{
    for (uint rank = team.lane; rank < DEPTH; rank += TILE)
        best->held[rank] = neighbour_of(asked.reach, NO_ID);
    note_bound(team, best, asked.k);
}

INLINE void shortlist_load(lanes team, shortlist *best, search in, question asked)
{
    for (uint rank = team.lane; rank < DEPTH; rank += TILE) {
        best->held[rank] = neighbour_of(asked.reach, NO_ID);
        if (rank < asked.k)
            best->held[rank] = result_at(in, asked.first_result + rank);
    }
    note_bound(team, best, asked.k);
}

INLINE neighbour shortlist_bound(lanes team, const shortlist *best)
{
    return best->bound;
}

/* Sorts the entrants by their tickets, where those tell them apart, and returns this lane's. */
INLINE neighbour sort_entrants(lanes team, local neighbour *entrants, neighbour mine, bool enters)
{
    uint sorted = lanes_sort(team, enters ? ticket_for(team, mine.key) : SPENT);
    uint previous = lanes_previous(team, sorted);
    if (lanes_all(team, (sorted ^ previous) > LANE_MASK || sorted == SPENT || team.lane == 0))
        return neighbour_from(team, mine, sorted);

    entrants[team.lane] = either(enters, mine, neighbour_of(~(bits)0, NO_ID));
    lanes_meet(team);
    uint rank = 0;
    for (uint other = 0; other < TILE; other++)
        rank += before(entrants[other], mine);
    lanes_meet(team);
    if (enters)
        entrants[rank] = mine;
    lanes_meet(team);
    return entrants[team.lane];
}

/* How many of the held come before a newcomer, which itself comes before the bound. */
INLINE uint held_before(const shortlist *best, neighbour newcomer)
{
    uint count = 0;
    UNROLL
    for (uint step = DEPTH / 2; step > 0; step /= 2)
        count += before(best->held[count + step - 1], newcomer) ? step : 0;
    return count;
}

/* Merges the last tile of those who wait. Each finds its rank by a binary search, and the held make
 * way, a tile at a time from the end. */
INLINE void settle(lanes team, shortlist *best, uint k)
{
    uint taken = min(best->waiting_count, TILE);
    best->waiting_count -= taken;
    local neighbour *entrants = best->waiting + best->waiting_count;
    lanes_meet(team);
    neighbour mine = entrants[min(team.lane, taken - 1)];
    bool enters = team.lane < taken && before(mine, best->bound);
    uint count = popcount(lanes_vote(team, enters));

    mine = sort_entrants(team, entrants, mine, enters);
    uint rank = team.lane < count ? held_before(best, mine) + team.lane : k;

    uint first = (k - 1) & ~LANE_MASK;
    for (uint below = popcount(lanes_vote(team, rank < k)); below > 0; first -= TILE) {
        uint gaps = lanes_or(team, rank < k && rank - first < TILE ? 1U << (rank - first) : 0);
        below -= popcount(gaps);
        uint to = first + team.lane;
        bool moves = to < k && !lanes_own_bit(team, gaps);
        neighbour mover = best->held[moves ? to - below - lanes_before(team, gaps) : 0];
        lanes_meet(team);
        if (moves)
            best->held[to] = mover;
    }
    if (rank < k)
        best->held[rank] = mine;
    note_bound(team, best, k);
}

INLINE void shortlist_offer(lanes team, shortlist *best, neighbour mine, uint ticket, uint k,
                            bool first)
{
    uint votes = lanes_vote(team, ticket != SPENT && before(mine, best->bound));
    if (lanes_own_bit(team, votes))
        best->waiting[best->waiting_count + lanes_before(team, votes)] = mine;
    best->waiting_count += popcount(votes);
    if (best->waiting_count >= WORTH_MERGING)
        settle(team, best, k);
}

INLINE void shortlist_store(lanes team, shortlist *best, search in, question asked)
{
    if (best->waiting_count > 0)
        settle(team, best, asked.k);
    for (uint rank = team.lane; rank < asked.k; rank += TILE)
        set_result(in, asked.first_result + rank, best->held[rank]);
}

#endif
