/* The best neighbours so far, as a CPU holds them: in the results themselves. */
#ifndef KERNELS_KNN_TOPK_SIMD_H
#define KERNELS_KNN_TOPK_SIMD_H

#include "kernels/lib/tree_simd.h"

#define BLOCK 16

typedef struct {
    uint first, last; /* among the results */
    uint end;         /* of those that are not padding, or `last` */
    uint cutoff;
} shortlist;

INLINE shortlist shortlist_of(search in, question asked, uint filled)
{
    return (shortlist){asked.first_result, asked.first_result + asked.k - 1,
                       asked.first_result + filled, cutoff_for(stored_bound(in, asked).key)};
}

/* Moves up whole blocks of those that come after the newcomer, and returns where the gap is then.
 */
INLINE uint make_way(search in, uint first, uint gap, neighbour newcomer)
{
    for (; gap >= first + BLOCK && before(newcomer, result_at(in, gap - BLOCK)); gap -= BLOCK) {
        vstore16(vload16(0, in.found_keys + gap - BLOCK), 0, in.found_keys + gap - BLOCK + 1);
        vstore16(vload16(0, in.found_ids + gap - BLOCK), 0, in.found_ids + gap - BLOCK + 1);
    }
    return gap;
}

/* Until the list is full, newcomers start from its end so far and the bound stays the reach. */
INLINE void shortlist_insert(search in, shortlist *best, neighbour newcomer)
{
    if (!before(newcomer, result_at(in, best->last)))
        return;
    uint at = LESSER(best->end, best->last);
    best->end = at + 1;
    for (at = make_way(in, best->first, at, newcomer);
         at > best->first && before(newcomer, result_at(in, at - 1)); at--)
        set_result(in, at, result_at(in, at - 1));
    set_result(in, at, newcomer);
    best->cutoff = cutoff_for(in.found_keys[best->last]);
}

INLINE void read_tile(search in, shortlist *best, size_t tile, const query_row *query, uint own)
{
    keys found = point_keys(in, tile, query);
    tickets open = tickets_for(found);
    for (uint next = take_next(&open); next <= best->cutoff; next = take_next(&open)) {
        /* All tickets may tie with the bound's, and most then lose by their whole keys. */
        for (uint h = 0; h < 2 && !well_within(next, best->cutoff); h++)
            open.halves[h] |=
                as_uint16(convert_int16(found.halves[h] > as_real(in.found_keys[best->last])));
        uint lane = next & LANE_MASK;
        neighbour newcomer = neighbour_of(found.lanes[lane], in.ids[tile * TILE + lane]);
        if (newcomer.id != own)
            shortlist_insert(in, best, newcomer);
    }
}

#endif
