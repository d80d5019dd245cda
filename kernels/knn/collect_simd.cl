/* The source of k-NN's flush on a CPU: see collect_warp.cl.
 *
 * Defines: those of search.h and workgroup.h. */
#include "kernels/knn/knn.h"
#include "kernels/lib/tree_simd.h"

GROUP_KERNEL knn_collect(KNN_COLLECT_ARGUMENTS)
{
    const search in = SEARCH;
    EACH_OWN (position, count) {
        uint row = rows[first + position];
        global struct knn_state *state = states + row;
        projected_query projected;
        load_projected(&projected, in, row);
        note_tiles_read(&projected, TILES_BEFORE(quota));
        neighbour bound = stored_bound(in, params_of(in, row));

        packed_keys stack[MAX_LEVELS - 1];
        cursor at = restore_state(in, state, stack, &projected, bound);
        uint leaves[MAX_QUOTA], wanted = 0;
        for (uint nodes = 0; wanted < quota && nodes < NODES_FOR(quota);) {
            uint next = take_next(&stack[at.depth]);
            if (next == VISITED) {
                if (at.depth == 0)
                    break;
                at = ascend(at);
            } else if (is_above_leaves(in, at)) {
                leaves[wanted++] = leaf_of(in, at, next);
            } else {
                at = descend(at, next);
                stack[at.depth] = open_boxes_within(in, at, &projected, bound, ALL_BOXES);
                nodes++;
            }
        }

        uint first_pair = atomic_add(&counters->claimed, wanted);
        bool granted = first_pair < capacity;
        bool more = wanted > 0 || at.depth > 0;
        note_pairs(state, first_pair, granted ? wanted : 0, bound);
        if (granted && more) {
            for (uint i = 0; i < wanted; i++)
                add_pair(in, pairs + first_pair + i, counters, stripes, leaves[i], row);
            more = save_state(in, state, at, stack, VISITED - 1);
        }
        if (more)
            unfinished[listed + atomic_inc(&counters->unfinished)] = row;
    }
}
