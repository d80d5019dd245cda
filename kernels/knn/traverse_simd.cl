/* The depth-first walk of k-NN on a CPU. A work-item serves a run of queries one by one.
 *
 * Defines: those of search.h and workgroup.h; and K_CLASS, the largest k served. */
#include "kernels/knn/topk_simd.h"

/* take_next() for boxes whose packed keys all tie with the bound's. It drops those that lose on
 * ids. Far from the data all packed keys tie, and lane order could be farthest first. */
INLINE uint break_ties(search in, cursor at, packed_keys *open, keys found, neighbour bound)
{
    uint nearest = TILE;
    for (uint lane = 0; lane < TILE; lane++) {
        if (!before(box_lower_bound(in, at, &found, lane), bound))
            open->lane[lane] = VISITED;
        if (open->lane[lane] != VISITED &&
            (nearest == TILE || found.lane[lane] < found.lane[nearest]))
            nearest = lane;
    }
    if (nearest == TILE)
        return VISITED;
    uint next = open->lane[nearest];
    open->lane[nearest] = VISITED;
    return next;
}

/* Boxes that only tie with the bound are for the walk, which can put them in order. */
INLINE bool worth_flushing(search in, const packed_keys *stack, uint cutoff)
{
    bool worth = false;
    for (uint depth = 0; depth < in.levels - 1; depth++) {
        packed_keys copy = stack[depth];
        worth |= well_within(take_next(&copy), cutoff);
    }
    return worth;
}

GROUP_KERNEL knn_traverse(KNN_TRAVERSE_ARGUMENTS)
{
    const search in = SEARCH;
    EACH_OWN (nth, count) {
        uint position = first + nth, row = order ? order[position] : position;
        query_params params = params_of(in, row);
        query_row query;
        projected_query projected;
        load_query(&query, in, row);
        load_projected(&projected, in, row);

        uint filled = start == START_AFRESH ? 0 : params.k;
        for (uint rank = filled; rank < params.k; rank++)
            set_result(in, params.first_result + rank, neighbour_of(params.max_key, NO_ID));
        topk best = topk_of(in, params, filled);

        packed_keys stack[MAX_LEVELS - 1];
        cursor at = ROOT;
        if (start == START_FROM_STATE) {
            note_tiles_read(&projected, PLAIN_BOXES_AFTER + 1);
            at = restore_state(in, states + row, stack, &projected, stored_bound(in, params));
        }
        packed_keys open =
            start == START_FROM_STATE ? stack[at.depth] : pack_keys(box_keys(in, at, &projected));
        uint reads = 1;

        for (;;) {
            packed_keys untaken = open;
            uint next = take_next(&open);
            if (next <= best.cutoff && !well_within(next, best.cutoff)) {
                next = break_ties(in, at, &untaken, box_keys(in, at, &projected),
                                  result_at(in, best.last));
                open = untaken;
            }

            if (next > best.cutoff) {
                if (at.depth == 0 ||
                    (reads >= limits.budget && is_leaf(in, at) &&
                     worth_flushing(in, stack, best.cutoff)) ||
                    (reads >= limits.share && !extend(output, limits, reads)))
                    break;
                at = ascend(at);
                open = stack[at.depth];
            } else if (!is_leaf(in, at)) {
                stack[at.depth] = open;
                note_tiles_read(&projected, reads++);
                at = descend(at, next);
                open = pack_keys(box_keys(in, at, &projected));
            } else {
                read_tile(in, &best, tile_of(in, at, next), &query, params.excluded_id);
                reads++;
            }
        }
        if (traces && start == START_FROM_STATE)
            traces[row].tiles += reads;
        else if (traces)
            traces[row] = (struct trace){BACKEND_VECTOR, K_CLASS, position, reads};
        if (at.depth > 0 && save_state(in, states + row, ascend(at), stack, best.cutoff))
            unfinished[atomic_inc(&output->unfinished)] = row;
    }
}
