/* The kernels of a radix select that read a tree: see select_narrow.cl.
 *
 * Defines: those of traversal.h. */
#include "kernels/range/traversal.h"
#include "kernels/select/select.h"

/* Of a set that is not empty: the box that k-NN would take first. */
INLINE uint nearest_box(subgroup sg, search in, const traversal *t, uint boxes)
{
    keys near = near_keys(sg, in, t->at, &t->projected);
    neighbour best = neighbour_of(~(bits)0, NO_ID);
    uint nearest = TILE;
    EACH_OF (box, sg, boxes) {
        neighbour lower = neighbour_of(AT(near, box), in.box_ids[t->at.node * TILE + box]);
        nearest = before(lower, best) ? box : nearest;
        best = either(before(lower, best), lower, best);
    }
    bool wins = HIGH_WORD(best.key) == subgroup_min(sg, HIGH_WORD(best.key));
    wins &= (uint)best.key == subgroup_min(sg, wins ? (uint)best.key : ~0U);
    wins &= best.id == subgroup_min(sg, wins ? best.id : NO_ID);
    return subgroup_min(sg, wins ? nearest : TILE);
}

/* Starts each query's selection in the nearest full subtree with twice as many points as the query
 * has results, if there is one. Queries must not be split. */
GROUP_KERNEL select_init(RANGE_ARGUMENTS, global struct select_state *restrict selections)
{
    SUBGROUP_BEGIN(sg);
    const search in = SEARCH;
    const range_launch launch = RANGE_LAUNCH;

    EACH_WORK_ITEM (nth, launch) {
        traversal t;
        box_stack stack;
        bool wants_any = start_work_item(&t, stack, in, launch, nth);
        const struct key_range range = *range_of(launch, t.row);
        uint leaves = 1;
        while (leaves <= range.results / (LEAF / 2))
            leaves *= 2;
        uint full_tiles = (point_count / LEAF & -leaves) * TILE;

        bool has_subtree = wants_any && full_tiles > 0;
        while (has_subtree && !is_leaf(in, t.at)) {
            uint full = min(((full_tiles - t.first_tile - 1) >> t.shift) + 1, TILE);
            enter_box(&t, nearest_box(sg, in, &t, ALL_BOXES >> (TILE - full)));
        }
        uint mask = has_subtree ? -leaves : 0;
        if (sg.lane == 0)
            selections[t.row] = (struct select_state){.left = range,
                                                      .shift = shift_for(range),
                                                      .subtree = t.first_tile / TILE & mask,
                                                      .subtree_mask = mask};
    }
}

struct visitor {
    global uint *radix_counts;
    local uint *bins;
    uint shift;
};

/* Keeps the traversal to the selection's subtree, of which this work item may have no part. */
INLINE bool visit_begin(visitor *v, subgroup sg, traversal *t, global const struct key_range *range)
{
    global const struct select_state *selection = (global const struct select_state *)range;
    if (range->results == 0 || (t->ours & selection->subtree_mask * TILE) != 0)
        return false;
    t->ours |= selection->subtree * TILE;
    t->our_mask |= selection->subtree_mask * TILE;
    v->shift = selection->shift;
    for (uint bin = sg.lane; bin < RADIX_BINS; bin += SUBGROUP_SIZE)
        v->bins[bin] = 0;
    subgroup_barrier(sg);
    return true;
}

INLINE uint visit_boxes(visitor *v, subgroup sg, search in, const traversal *t, keys near,
                        uint open)
{
    return open;
}

INLINE void visit_tile(visitor *v, subgroup sg, search in, const traversal *t, uint tile,
                       keys found)
{
    uint inside = points_in_range(sg, in, t, tile, found);
    EACH_OF (lane, sg, inside) {
        neighbour point = neighbour_of(AT(found, lane), in.ids[tile * TILE + lane]);
        local_add(&v->bins[bin_of(point, t->first, t->last, v->shift)], 1);
    }
}

INLINE void visit_end(visitor *v, subgroup sg, const traversal *t)
{
    subgroup_barrier(sg);
    for (uint bin = sg.lane; bin < RADIX_BINS; bin += SUBGROUP_SIZE) {
        if (v->bins[bin] > 0)
            atomic_add(&v->radix_counts[t->row * RADIX_BINS + bin], v->bins[bin]);
    }
}

/* Adds the points that each selection has left to its counts. The ranges are the selections. */
GROUP_KERNEL select_histogram(RANGE_ARGUMENTS, global uint *restrict radix_counts)
{
    SUBGROUP_BEGIN(sg);
    local uint bins[SUBGROUPS][RADIX_BINS];
    visitor v = {radix_counts, bins[subgroup_in_group()]};
    traverse(&v, sg, SEARCH, RANGE_LAUNCH);
}
