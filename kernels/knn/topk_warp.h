/* The best neighbours so far, as 32 lanes hold them.
 *
 * Defines: DEPTH, the largest k served; and SHALLOW: queries with k up to that belong to another
 * build. */
#ifndef KERNELS_KNN_TOPK_WARP_H
#define KERNELS_KNN_TOPK_WARP_H

#if DEPTH == 32
#include "kernels/knn/topk_registers.h"
#else
#include "kernels/knn/topk_local.h"
#endif

INLINE bool is_ours(question asked)
{
    return asked.k > SHALLOW && asked.k <= DEPTH;
}

/* Each lane that is `present` offers one point. */
INLINE void read_points(lanes team, shortlist *best, search in, const query_row *query,
                        question asked, uint tile, uint lane, bool present, bool first)
{
    bits key = point_key(in, tile, lane, query);
    /* Most hold nothing, and their ids are not worth fetching. */
    if (lanes_all(team, HIGH_WORD(key) > best->cutoff))
        return;
    neighbour mine = neighbour_of(key, in.ids[tile * TILE + lane]);
    uint ticket = present && mine.id != asked.own ? ticket_for(team, key) : SPENT;
    shortlist_offer(team, best, mine, ticket, asked.k, first);
}

#endif
