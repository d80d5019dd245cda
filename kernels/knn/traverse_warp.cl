/* The depth-first walk of k-NN on a GPU, with a subgroup for each query.
 *
 * Defines: those of search.h, subgroup.h and topk_warp.h; and RESUMABLE, without which it must
 * start afresh. Merely being able to resume makes the walk up to 10% slower on an H100. */
#include "kernels/knn/topk_warp.h"

/* For a node whose nearest packed key ties with the bound's: drops the boxes that lose in full, and
 * returns the nearest of the rest. Far from the data all packed keys tie, and lane order could be
 * farthest first. */
INLINE uint break_ties(subgroup sg, const topk *best, search in, cursor at,
                       const projected_query *projected, uint *packed)
{
    neighbour box = box_lower_bound(sg.lane, in, at, projected);
    *packed = before(box, topk_bound(sg, best)) ? *packed : VISITED;
    uint low_bits = *packed != VISITED ? key_low_bits(box.key) : VISITED;
    return subgroup_min(sg, low_bits == subgroup_min(sg, low_bits) ? *packed : VISITED);
}

/* Boxes that only tie with the bound are for the walk, which can put them in order. */
INLINE bool worth_flushing(subgroup sg, search in, local const uint *stack, uint cutoff)
{
    uint nearest = VISITED;
    NO_UNROLL
    for (uint depth = 0; depth < in.levels - 1; depth++)
        nearest = min(nearest, STACK(stack, depth));
    return well_within(subgroup_min(sg, nearest), cutoff);
}

INLINE bool is_out_of_reads(subgroup sg, global struct batch_header *header,
                            struct walk_limits limits, uint reads)
{
    return reads >= limits.share && !subgroup_all(sg, sg.lane > 0 || extend(header, limits, reads));
}

/* Goes down the tree nearest box first, and leaves a box once it cannot hold anything that comes
 * before the k-th best so far: the bound. */
GROUP_KERNEL knn_traverse(KNN_TRAVERSE_ARGUMENTS)
{
    SUBGROUP_BEGIN(sg);
    STACK_BEGIN(stack);
    TOPK_BEGIN(best);
    const search in = SEARCH;

    if (subgroup_number() >= count)
        return;
    uint position = first + subgroup_number();
    uint row = order ? order[position] : position;
    query_params params = params_of(in, row);
    if (!is_in_k_class(params))
        return;
    query_row query;
    projected_query projected;
    load_query(&query, in, row);
    load_projected(&projected, in, row);

    bool resumed = RESUMABLE && start == START_FROM_RESULTS;
    if (resumed)
        topk_load(sg, &best, in, params);
    else
        topk_start(sg, &best, params);
    /* After one node of each level, the next tile is a new list's first. */
    uint reads = 1 + resumed;
    cursor at = ROOT;
    local uint *top = stack; /* &STACK(stack, at.depth), for four instructions fewer */
    uint packed = pack_key(sg, box_key(sg.lane, in, at, &projected));

    for (;;) {
        uint next = subgroup_min(sg, packed);
        if (!well_within(next, best.cutoff)) {
            if (next <= best.cutoff)
                next = break_ties(sg, &best, in, at, &projected, &packed);
            if (next > best.cutoff) {
                if (at.depth == 0 ||
                    (reads >= limits.least && ((reads >= limits.budget && is_leaf(in, at) &&
                                                worth_flushing(sg, in, stack, best.cutoff)) ||
                                               is_out_of_reads(sg, output, limits, reads))))
                    break;
                at = ascend(at);
                packed = *(top -= GROUP);
                continue;
            }
        }
        packed = packed == next ? VISITED : packed;
        if (is_leaf(in, at)) {
            /* Written as do-while, this loop makes the whole walk 9% slower on an H100. */
            for (uint first_tile = tile_of(in, at, 0);;) {
                read_points(sg, &best, in, &query, params, first_tile + (next & LANE_MASK), sg.lane,
                            true, reads == in.levels);
                reads++;
                next = subgroup_min(sg, packed);
                if (!well_within(next, best.cutoff))
                    break;
                packed = packed == next ? VISITED : packed;
            }
        } else {
            *top = packed;
            top += GROUP;
            note_tiles_read(&projected, reads++);
            at = descend(at, next);
            packed = pack_key(sg, box_key(sg.lane, in, at, &projected));
        }
    }
    topk_store(sg, &best, in, params);
    if (traces && sg.lane == 0)
        traces[row] = (struct trace){BACKEND, K_CLASS, position, reads};
    if (at.depth > 0 && save_state(sg, in, states + row, ascend(at), stack, best.cutoff) &&
        sg.lane == 0)
        unfinished[atomic_inc(&output->unfinished)] = row;
}
