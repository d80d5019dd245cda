/* The top-k list of a subgroup: the best neighbours so far, in registers for k up to 32, and in
 * local memory beyond.
 *
 * Defines: K_CLASS, the largest k served; and K_CLASS_BELOW: queries with k up to that belong to
 * another build. */
#ifndef KERNELS_KNN_TOPK_WARP_H
#define KERNELS_KNN_TOPK_WARP_H

#include "kernels/knn/knn.h"
#include "kernels/lib/tree_warp.h"

#if K_CLASS == 32

/* ---- In registers ----
 *
 * Each lane holds one neighbour, in order. The k that count are the last, so the bound is always in
 * the same lane. Those before them are (0, 0), which nothing can displace. */

#define WORTH_SORTING 4 /* the k at which a sort of a tile beats insertions */

typedef struct {
    neighbour list;
    uint cutoff;
} topk;

#define TOPK_BEGIN(name) topk name

/* This lane's rank in the list; negative for the entries that do not count. */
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

/* A candidate that does not come before the bound changes nothing. */
INLINE void insert(subgroup sg, topk *best, neighbour candidate)
{
    neighbour previous = neighbour_previous(sg, best->list);
    bool pushed = before(candidate, previous) & (sg.lane != 0);
    best->list =
        either(pushed, previous, either(before(candidate, best->list), candidate, best->list));
    best->cutoff = subgroup_shuffle(sg, cutoff_for(best->list.key), TILE - 1);
}

/* Fills a new list from a whole tile, by one sort in place of k insertions. It fails, and changes
 * nothing, unless packed keys alone tell apart the k nearest, the one after them, and the largest
 * key allowed. */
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

/* Each lane offers a point, unless its packed key is VISITED. `first` promises that the list is
 * new. */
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

#else

/* ---- In local memory ----
 *
 * Candidates wait until there are enough of them to sort and merge at once. Meanwhile the bound is
 * looser than it could be, which costs a few more tiles and no neighbour. */

#define WORTH_MERGING 24

typedef struct {
    local neighbour *list;    /* K_CLASS entries; those after the k-th stay padding */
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

/* Sorts the candidates, by their packed keys where those tell them apart. Returns this lane's. */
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

/* How many of the list come before a candidate, which itself comes before the bound. */
INLINE uint listed_before(const topk *best, neighbour candidate)
{
    uint count = 0;
    UNROLL
    for (uint step = K_CLASS / 2; step > 0; step /= 2)
        count += before(best->list[count + step - 1], candidate) ? step : 0;
    return count;
}

/* Merges the last 32 pending candidates. Each finds its rank by a binary search, and the list
 * shifts up, 32 entries at a time from the end. */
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
        neighbour mover = best->list[moves ? to - below - members_below(gaps, sg.lane) : 0];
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
        best->pending[best->pending_count + members_below(votes, sg.lane)] = mine;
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

/* ---- Either way ---- */

INLINE bool is_in_k_class(query_params params)
{
    return params.k > K_CLASS_BELOW && params.k <= K_CLASS;
}

/* Each lane that is `present` offers one point. */
INLINE void read_points(subgroup sg, topk *best, search in, const query_row *query,
                        query_params params, uint tile, uint lane, bool present, bool first)
{
    bits key = point_key(in, tile, lane, query);
    /* Most tiles hold no neighbour, and their ids are not worth fetching. */
    if (subgroup_all(sg, HIGH_WORD(key) > best->cutoff))
        return;
    neighbour mine = neighbour_of(key, in.ids[tile * TILE + lane]);
    uint packed = present && mine.id != params.excluded_id ? pack_key(sg, key) : VISITED;
    topk_offer(sg, best, mine, packed, params.k, first);
}

#endif
