/* The best neighbours so far, as 32 lanes hold them.
 *
 * Defines: DEPTH, the largest k served; and SHALLOW: queries with k up to that belong to another
 * build. */
#ifndef KERNELS_KNN_TOPK_WARP_H
#define KERNELS_KNN_TOPK_WARP_H

#if K_CLASS == 32
#include "kernels/knn/topk_registers.h"
#else
#include "kernels/knn/topk_local.h"
#endif

INLINE bool is_in_k_class(query_params params)
{
    return params.k > K_CLASS_BELOW && params.k <= K_CLASS;
}

/* Each lane that is `present` offers one point. */
INLINE void read_points(subgroup sg, topk *best, search in, const query_row *query,
                        query_params params, uint tile, uint lane, bool present, bool first)
{
    bits key = point_key(in, tile, lane, query);
    /* Most hold nothing, and their ids are not worth fetching. */
    if (subgroup_all(sg, HIGH_WORD(key) > best->cutoff))
        return;
    neighbour mine = neighbour_of(key, in.ids[tile * TILE + lane]);
    uint packed = present && mine.id != params.excluded_id ? pack_key(sg, key) : VISITED;
    topk_offer(sg, best, mine, packed, params.k, first);
}

#endif
