/* The sink of k-NN's flush on a CPU: see refine_warp.cl.
 *
 * Defines: those of search.h and workgroup.h. */
#include "kernels/knn/topk_simd.h"

/* A whole tile costs a CPU little more than 8 of its points. */
GROUP_KERNEL knn_refine(KNN_REFINE_ARGUMENTS)
{
    const search in = SEARCH;
    EACH_OWN (position, count) {
        uint row = rows[first + position];
        query_params params = params_of(in, row);
        query_row query;
        load_query(&query, in, row);
        topk best = topk_of(in, params, params.k);

        uint pair = states[row].first_pair, end_pair = pair + states[row].pairs, group8s = 0;
        for (uint reads = 0; pair < end_pair && reads < budget; pair++) {
            uint4 words = vload4(pair, masks), counts = popcount(words);
            group8s += counts.x + counts.y + counts.z + counts.w;
            for (uint word = TILES_IN_MASK(words); word != 0; reads++)
                read_tile(in, &best, take_group8(&word, pair_leaves[pair], 0) / QUARTERS, &query,
                          params.excluded_id);
        }
        note_refined(states + row, counters, pair, traces ? traces + row : 0, group8s);
    }
}
