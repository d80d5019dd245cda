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
    local neighbour *list;    /* DEPTH of them; those after the k-th stay padding */
    local neighbour *pending; /* up to two tiles */
    uint pending_count;
    neighbour bound;
    uint cutoff;
} topk;

#define TOPK_BEGIN(name)                                        \
    local neighbour name##_room[SUBGROUPS][K_CLASS + 2 * TILE]; \
    topk name = {name##_room[subgroup_in_group()], name##_room[subgroup_in_group()] + K_CLASS}

INLINE void note_bound(subgroup sg, topk *best, uint k)
{
    subgroup_barrier(sg);
    best->bound = best->list[k - 1];
    best->cutoff = cutoff_for(best->bound.key);
}

INLINE void topk_start(subgroup sg, topk *best, query_params params)
{
    for (uint rank = sg.lane; rank < K_CLASS; rank += TILE)
        best->list[rank] = neighbour_of(params.max_key, NO_ID);
    note_bound(sg, best, params.k);
}

INLINE void topk_load(subgroup sg, topk *best, search in, query_params params)
{
    for (uint rank = sg.lane; rank < K_CLASS; rank += TILE) {
        best->list[rank] = neighbour_of(params.max_key, NO_ID);
        if (rank < params.k)
            best->list[rank] = result_at(in, params.first_result + rank);
    }
    note_bound(sg, best, params.k);
}

INLINE neighbour topk_bound(subgroup sg, const topk *best)
{
    return best->bound;
}

/* Sorts the entrants by their tickets, where those tell them apart, and returns this lane's. */
INLINE neighbour sort_candidates(subgroup sg, local neighbour *candidates, neighbour mine,
                                 bool enters)
{
    uint sorted = subgroup_sort(sg, enters ? pack_key(sg, mine.key) : VISITED);
    uint previous = subgroup_shuffle_up(sg, sorted);
    if (subgroup_all(sg, (sorted ^ previous) > LANE_MASK || sorted == VISITED || sg.lane == 0))
        return neighbour_from(sg, mine, sorted);

    candidates[sg.lane] = either(enters, mine, neighbour_of(~(bits)0, NO_ID));
    subgroup_barrier(sg);
    uint rank = 0;
    for (uint other = 0; other < TILE; other++)
        rank += before(candidates[other], mine);
    subgroup_barrier(sg);
    if (enters)
        candidates[rank] = mine;
    subgroup_barrier(sg);
    return candidates[sg.lane];
}

/* How many of the held come before a newcomer, which itself comes before the bound. */
INLINE uint listed_before(const topk *best, neighbour candidate)
{
    uint count = 0;
    UNROLL
    for (uint step = K_CLASS / 2; step > 0; step /= 2)
        count += before(best->list[count + step - 1], candidate) ? step : 0;
    return count;
}

/* Merges the last tile of those who wait. Each finds its rank by a binary search, and the held make
 * way, a tile at a time from the end. */
INLINE void merge_pending(subgroup sg, topk *best, uint k)
{
    uint taken = min(best->pending_count, TILE);
    best->pending_count -= taken;
    local neighbour *candidates = best->pending + best->pending_count;
    subgroup_barrier(sg);
    neighbour mine = candidates[min(sg.lane, taken - 1)];
    bool enters = sg.lane < taken && before(mine, best->bound);
    uint count = popcount(subgroup_ballot(sg, enters));

    mine = sort_candidates(sg, candidates, mine, enters);
    uint rank = sg.lane < count ? listed_before(best, mine) + sg.lane : k;

    uint first = (k - 1) & ~LANE_MASK;
    for (uint below = popcount(subgroup_ballot(sg, rank < k)); below > 0; first -= TILE) {
        uint gaps = subgroup_or(sg, rank < k && rank - first < TILE ? 1U << (rank - first) : 0);
        below -= popcount(gaps);
        uint to = first + sg.lane;
        bool moves = to < k && !lane_is_in(sg, gaps);
        neighbour mover = best->list[moves ? to - below - lanes_before(sg, gaps) : 0];
        subgroup_barrier(sg);
        if (moves)
            best->list[to] = mover;
    }
    if (rank < k)
        best->list[rank] = mine;
    note_bound(sg, best, k);
}

INLINE void topk_offer(subgroup sg, topk *best, neighbour mine, uint packed, uint k, bool first)
{
    uint votes = subgroup_ballot(sg, packed != VISITED && before(mine, best->bound));
    if (lane_is_in(sg, votes))
        best->pending[best->pending_count + lanes_before(sg, votes)] = mine;
    best->pending_count += popcount(votes);
    if (best->pending_count >= WORTH_MERGING)
        merge_pending(sg, best, k);
}

INLINE void topk_store(subgroup sg, topk *best, search in, query_params params)
{
    if (best->pending_count > 0)
        merge_pending(sg, best, params.k);
    for (uint rank = sg.lane; rank < params.k; rank += TILE)
        set_result(in, params.first_result + rank, best->list[rank]);
}

#endif
