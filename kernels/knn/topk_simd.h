/* The top-k list on a CPU: the best neighbours so far, kept in the results themselves. */
#ifndef KERNELS_KNN_TOPK_SIMD_H
#define KERNELS_KNN_TOPK_SIMD_H

#include "kernels/knn/knn.h"
#include "kernels/lib/tree_simd.h"

#define BLOCK 16

typedef struct {
    uint first, last; /* among the results */
    uint end;         /* of those that are not padding, or `last` */
    uint cutoff;
} topk;

INLINE topk topk_of(search in, query_params params, uint filled)
{
    return (topk){params.first_result, params.first_result + params.k - 1,
                  params.first_result + filled, cutoff_for(stored_bound(in, params).key)};
}

/* Moves up whole blocks of the entries that come after the candidate. Returns where the gap is
 * then. */
INLINE uint shift_up(search in, uint first, uint gap, neighbour candidate)
{
    for (; gap >= first + BLOCK && before(candidate, result_at(in, gap - BLOCK)); gap -= BLOCK) {
        vstore16(vload16(0, in.found_keys + gap - BLOCK), 0, in.found_keys + gap - BLOCK + 1);
        vstore16(vload16(0, in.found_ids + gap - BLOCK), 0, in.found_ids + gap - BLOCK + 1);
    }
    return gap;
}

/* Until the list is full, an insertion starts from its end so far, and the bound stays the largest
 * key allowed. */
INLINE void topk_insert(search in, topk *best, neighbour candidate)
{
    if (!before(candidate, result_at(in, best->last)))
        return;
    uint at = LESSER(best->end, best->last);
    best->end = at + 1;
    for (at = shift_up(in, best->first, at, candidate);
         at > best->first && before(candidate, result_at(in, at - 1)); at--)
        set_result(in, at, result_at(in, at - 1));
    set_result(in, at, candidate);
    best->cutoff = cutoff_for(in.found_keys[best->last]);
}

INLINE void read_tile(search in, topk *best, size_t tile, const query_row *query, uint own)
{
    keys found = point_keys(in, tile, query);
    packed_keys open = pack_keys(found);
    for (uint next = take_next(&open); next <= best->cutoff; next = take_next(&open)) {
        /* All packed keys may tie with the bound's, and most then lose by their full keys. */
        for (uint h = 0; h < 2 && !well_within(next, best->cutoff); h++)
            open.halves[h] |=
                as_uint16(convert_int16(found.halves[h] > as_real(in.found_keys[best->last])));
        uint lane = next & LANE_MASK;
        neighbour candidate = neighbour_of(found.lane[lane], in.ids[tile * TILE + lane]);
        if (candidate.id != own)
            topk_insert(in, best, candidate);
    }
}

#endif
