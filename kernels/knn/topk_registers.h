/* The best neighbours so far, for k up to 32: one in each lane's registers, in order.
 *
 * The k that count are the last, so the bound is always in the same lane. Those before them are
 * (0, 0), which nothing can displace. */
#ifndef KERNELS_KNN_TOPK_REGISTERS_H
#define KERNELS_KNN_TOPK_REGISTERS_H

#include "kernels/lib/tree_warp.h"

#define WORTH_SORTING 4 /* the k at which a sort of a tile beats insertions */

typedef struct {
    neighbour list;
    uint cutoff;
} topk;

#define TOPK_BEGIN(name) topk name

/* Negative for the entries that do not count. */
INLINE int rank_of(subgroup sg, uint k)
{
    return (int)(sg.lane + k) - (int)TILE;
}

INLINE void topk_start(subgroup sg, topk *best, query_params params)
{
    best->list =
        either(rank_of(sg, params.k) < 0, neighbour_of(0, 0), neighbour_of(params.max_key, NO_ID));
    best->cutoff = cutoff_for(params.max_key);
}

INLINE void topk_load(subgroup sg, topk *best, search in, query_params params)
{
    int rank = rank_of(sg, params.k);
    best->list = neighbour_of(0, 0);
    if (rank >= 0)
        best->list = result_at(in, params.first_result + rank);
    best->cutoff = subgroup_shuffle(sg, cutoff_for(best->list.key), TILE - 1);
}

INLINE void topk_store(subgroup sg, topk *best, search in, query_params params)
{
    int rank = rank_of(sg, params.k);
    if (rank >= 0)
        set_result(in, params.first_result + rank, best->list);
}

INLINE neighbour topk_bound(subgroup sg, const topk *best)
{
    return neighbour_from(sg, best->list, TILE - 1);
}

INLINE neighbour neighbour_previous(subgroup sg, neighbour mine)
{
    bits key = subgroup_shuffle_up(sg, (uint)mine.key);
#if F64
    key = upsample(subgroup_shuffle_up(sg, HIGH_WORD(mine.key)), (uint)key);
#endif
    return neighbour_of(key, subgroup_shuffle_up(sg, mine.id));
}

/* A newcomer that does not come before the bound changes nothing. */
INLINE void insert(subgroup sg, topk *best, neighbour candidate)
{
    neighbour previous = neighbour_previous(sg, best->list);
    bool pushed = before(candidate, previous) & (sg.lane != 0);
    best->list =
        either(pushed, previous, either(before(candidate, best->list), candidate, best->list));
    best->cutoff = subgroup_shuffle(sg, cutoff_for(best->list.key), TILE - 1);
}

/* Fills a new list from a whole tile, by one sort in place of k insertions. Changes nothing unless
 * tickets alone tell apart the k nearest, the one after them, and the reach. */
INLINE bool fill_from_tile(subgroup sg, topk *best, neighbour mine, uint packed, uint k)
{
    uint sorted = subgroup_sort(sg, packed), ceiling = sorted | LANE_MASK;
    bool apart = (subgroup_shuffle_up(sg, ceiling) != ceiling) | (sg.lane == 0) | (sg.lane > k);
    bool within = (ceiling < best->cutoff) | (sg.lane >= k);
    if (!subgroup_all(sg, apart & within))
        return false;

    int rank = rank_of(sg, k);
    uint taken = subgroup_shuffle(sg, sorted, rank);
    best->list = either(rank < 0, best->list, neighbour_from(sg, mine, taken));
    best->cutoff = subgroup_shuffle(sg, ceiling, k - 1);
    return true;
}

/* Each lane offers a point, unless its ticket is spent. `first` promises that the list is new. */
INLINE void topk_offer(subgroup sg, topk *best, neighbour mine, uint packed, uint k, bool first)
{
    if (first && k >= WORTH_SORTING && fill_from_tile(sg, best, mine, packed, k))
        return;
    uint next = subgroup_min(sg, packed);
    if (!well_within(next, best->cutoff)) { /* all may tie with the bound, and most then lose */
        packed = before(mine, topk_bound(sg, best)) ? packed : VISITED;
        next = subgroup_min(sg, packed);
    }
    while (next <= best->cutoff) {
        packed = packed == next ? VISITED : packed;
        neighbour candidate = neighbour_from(sg, mine, next);
        next = subgroup_min(sg, packed);
        insert(sg, best, candidate);
    }
}

#endif
