/* The source of k-NN's flush on a GPU: pairs each unfinished query with the nearest leaves that its
 * bound still reaches. It carries on the walk from the saved state, but goes no lower than the
 * leaves' own boxes.
 *
 * Defines: those of search.h and subgroup.h. */
#include "kernels/knn/knn.h"
#include "kernels/lib/tree_warp.h"

#define MAX_LEAF_MASKS (MAX_QUOTA / TILE)

/* Some of the leaves under one node. */
typedef struct {
    uint first;
    uint leaves; /* a bit for each, from the first */
} leaf_mask;

INLINE uint open_boxes_within(subgroup sg, search in, cursor at, const projected_query *projected,
                              neighbour bound, uint open)
{
    neighbour box = box_lower_bound(sg.lane, in, at, projected);
    return lane_is_in(sg, open) && before(box, bound) ? pack_key(sg, box.key) : VISITED;
}

/* Marks the nearest boxes as visited, up to `most` of them, and returns a bit for each. */
INLINE uint take_nearest(subgroup sg, uint *packed, uint most)
{
    uint taken = subgroup_ballot(sg, *packed != VISITED);
    if (popcount(taken) > most) {
        uint last = subgroup_shuffle(sg, subgroup_sort(sg, *packed), most - 1);
        taken = subgroup_ballot(sg, *packed <= last);
    }
    *packed = lane_is_in(sg, taken) ? VISITED : *packed;
    return taken;
}

/* The leaves that a query has collected in this round, and the node that it has reached. */
typedef struct {
    local leaf_mask *leaf_masks;
    uint mask_count, leaves;
    cursor at;
} leaf_list;

/* Rebuilds the stack from a saved state, and returns the last node on it. */
INLINE cursor restore_state(subgroup sg, search in, global const struct knn_state *state,
                            local uint *stack, const projected_query *projected, neighbour bound)
{
    uint noted = sg.lane < in.levels ? state->stack[sg.lane] : 0;
    const cursor parent = {subgroup_shuffle(sg, noted, in.levels - 1), in.levels - 2};
    for (cursor at = parent;; at = ascend(at)) {
        uint open = subgroup_shuffle(sg, noted, at.depth);
        STACK(stack, at.depth) =
            open != 0 ? open_boxes_within(sg, in, at, projected, bound, open) : VISITED;
        if (at.depth == 0)
            return parent;
    }
}

/* A query that ends at the root without leaves is finished. */
INLINE void collect_leaves(subgroup sg, search in, leaf_list *list, uint quota, local uint *stack,
                           const projected_query *projected, neighbour bound)
{
    for (uint packed = STACK(stack, list->at.depth), nodes = 0;;) {
        if (is_above_leaves(in, list->at)) {
            uint taken = take_nearest(sg, &packed, quota - list->leaves);
            if (sg.lane == 0)
                list->leaf_masks[list->mask_count] = (leaf_mask){leaf_of(in, list->at, 0), taken};
            list->mask_count += taken != 0;
            list->leaves += popcount(taken);
        }
        uint next = subgroup_min(sg, packed);
        bool enough = list->leaves == quota || list->mask_count == MAX_LEAF_MASKS ||
                      nodes == NODES_FOR(quota);
        STACK(stack, list->at.depth) = packed == next && !enough ? VISITED : packed;
        if (enough || (next == VISITED && list->at.depth == 0))
            return;
        if (next == VISITED) {
            list->at = ascend(list->at);
            packed = STACK(stack, list->at.depth);
        } else {
            list->at = descend(list->at, next);
            packed = open_boxes_within(sg, in, list->at, projected, bound, ALL_BOXES);
            nodes++;
        }
    }
}

/* Returns the first of this subgroup's pairs. Additions to one counter would limit the kernel's
 * speed, so a work-group claims its pairs together. */
INLINE uint claim_together(subgroup sg, local uint shares[SUBGROUPS + 1],
                           global struct round_counters *counters, uint wanted)
{
    uint own = subgroup_in_group();
    if (sg.lane == 0)
        shares[own] = wanted;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint all = 0, before_own = 0;
    UNROLL
    for (uint other = 0; other < SUBGROUPS; other++) {
        all += shares[other];
        before_own += other < own ? shares[other] : 0;
    }
    if (get_local_id(0) == 0)
        shares[SUBGROUPS] = atomic_add(&counters->claimed, all);
    barrier(CLK_LOCAL_MEM_FENCE);
    return subgroup_shuffle(sg, shares[SUBGROUPS] + before_own, 0);
}

GROUP_KERNEL knn_collect(KNN_COLLECT_ARGUMENTS)
{
    SUBGROUP_BEGIN(sg);
    STACK_BEGIN(stack);
    local leaf_mask leaf_masks[SUBGROUPS][MAX_LEAF_MASKS];
    local uint shares[SUBGROUPS + 1];
    const search in = SEARCH;

    /* A subgroup beyond the last query repeats that one, only to be there for the claim. */
    bool spare = subgroup_number() >= count;
    uint row = rows[first + min(subgroup_number(), count - 1)];
    global struct knn_state *state = states + row;
    projected_query projected;
    load_projected(&projected, in, row);
    note_tiles_read(&projected, TILES_BEFORE(quota));
    neighbour bound = stored_bound(in, params_of(in, row));

    leaf_list list = {leaf_masks[subgroup_in_group()], 0, 0,
                      restore_state(sg, in, state, stack, &projected, bound)};
    collect_leaves(sg, in, &list, quota, stack, &projected, bound);
    uint pair = claim_together(sg, shares, counters, spare ? 0 : list.leaves);
    if (spare)
        return;

    bool granted = pair < capacity;
    bool more = list.leaves > 0 || list.at.depth > 0;
    if (sg.lane == 0)
        note_pairs(state, pair, granted ? list.leaves : 0, bound);
    if (granted && more) {
        for (uint i = 0; i < list.mask_count; i++) {
            leaf_mask mask = list.leaf_masks[i];
            if (lane_is_in(sg, mask.leaves))
                add_pair(in, pairs + pair + members_below(mask.leaves, sg.lane), counters, stripes,
                         mask.first + sg.lane, row);
            pair += popcount(mask.leaves);
        }
        more = save_state(sg, in, state, list.at, stack, VISITED - 1);
    }
    if (more && sg.lane == 0)
        unfinished[listed + atomic_inc(&counters->unfinished)] = row;
}
