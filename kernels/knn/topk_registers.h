/* The best neighbours so far, for k up to 32: one in each lane's registers, in order.
 *
 * The k that count are the last, so the bound is always in the same lane. Those before them are
 * (0, 0), which nothing can displace. */
#ifndef KERNELS_KNN_TOPK_REGISTERS_H
#define KERNELS_KNN_TOPK_REGISTERS_H

#include "kernels/lib/tree_warp.h"

#define WORTH_SORTING 4 /* the k at which a sort of a tile beats insertions */

typedef struct {
    neighbour held;
    uint cutoff;
} shortlist;

#define SHORTLIST_BEGIN(name) shortlist name

/* Negative for the entries that do not count. */
INLINE int rank_of(lanes team, uint k)
{
    return (int)(team.lane + k) - (int)TILE;
}

INLINE void shortlist_start(lanes team, shortlist *best, question asked)
{
    best->held =
        either(rank_of(team, asked.k) < 0, neighbour_of(0, 0), neighbour_of(asked.reach, NO_ID));
    best->cutoff = cutoff_for(asked.reach);
}

INLINE void shortlist_load(lanes team, shortlist *best, search in, question asked)
{
    int rank = rank_of(team, asked.k);
    best->held = neighbour_of(0, 0);
    if (rank >= 0)
        best->held = result_at(in, asked.first_result + rank);
    best->cutoff = lanes_from(team, cutoff_for(best->held.key), TILE - 1);
}

INLINE void shortlist_store(lanes team, shortlist *best, search in, question asked)
{
    int rank = rank_of(team, asked.k);
    if (rank >= 0)
        set_result(in, asked.first_result + rank, best->held);
}

INLINE neighbour shortlist_bound(lanes team, const shortlist *best)
{
    return neighbour_from(team, best->held, TILE - 1);
}

INLINE neighbour neighbour_previous(lanes team, neighbour mine)
{
    bits key = lanes_previous(team, (uint)mine.key);
#if F64
    key = upsample(lanes_previous(team, HIGH_WORD(mine.key)), (uint)key);
#endif
    return neighbour_of(key, lanes_previous(team, mine.id));
}

/* A newcomer that does not come before the bound changes nothing. */
INLINE void insert(lanes team, shortlist *best, neighbour newcomer)
{
    neighbour previous = neighbour_previous(team, best->held);
    bool pushed = before(newcomer, previous) & (team.lane != 0);
    best->held =
        either(pushed, previous, either(before(newcomer, best->held), newcomer, best->held));
    best->cutoff = lanes_from(team, cutoff_for(best->held.key), TILE - 1);
}

/* Fills a new list from a whole tile, by one sort in place of k insertions. Changes nothing unless
 * tickets alone tell apart the k nearest, the one after them, and the reach. */
INLINE bool seed(lanes team, shortlist *best, neighbour mine, uint ticket, uint k)
{
    uint sorted = lanes_sort(team, ticket), ceiling = sorted | LANE_MASK;
    bool apart = (lanes_previous(team, ceiling) != ceiling) | (team.lane == 0) | (team.lane > k);
    bool within = (ceiling < best->cutoff) | (team.lane >= k);
    if (!lanes_all(team, apart & within))
        return false;

    int rank = rank_of(team, k);
    uint taken = lanes_from(team, sorted, rank);
    best->held = either(rank < 0, best->held, neighbour_from(team, mine, taken));
    best->cutoff = lanes_from(team, ceiling, k - 1);
    return true;
}

/* Each lane offers a point, unless its ticket is spent. `first` promises that the list is new. */
INLINE void shortlist_offer(lanes team, shortlist *best, neighbour mine, uint ticket, uint k,
                            bool first)
{
    if (first && k >= WORTH_SORTING && seed(team, best, mine, ticket, k))
        return;
    uint next = lanes_min(team, ticket);
    if (!well_within(next, best->cutoff)) { /* all may tie with the bound, and most then lose */
        ticket = before(mine, shortlist_bound(team, best)) ? ticket : SPENT;
        next = lanes_min(team, ticket);
    }
    while (next <= best->cutoff) {
        ticket = ticket == next ? SPENT : ticket;
        neighbour newcomer = neighbour_from(team, mine, next);
        next = lanes_min(team, ticket);
        insert(team, best, newcomer);
    }
}

#endif
