/* The tours of a search for a threshold: see narrow.cl.
 *
 * Defines: those of tour.h. */
#include "kernels/range/traversal.h"
#include "kernels/select/select.h"

/* Of a set that is not empty: the box that the walk would take first. */
INLINE uint nearest_box(subgroup sg, search in, const tour *way, uint boxes)
{
    keys near = near_keys(sg, in, way->at, &way->projected);
    neighbour best = neighbour_of(~(bits)0, NO_ID);
    uint nearest = TILE;
    EACH_OF (box, sg, boxes) {
        neighbour lower = neighbour_of(AT(near, box), in.box_ids[way->at.node * TILE + box]);
        nearest = before(lower, best) ? box : nearest;
        best = either(before(lower, best), lower, best);
    }
    bool wins = HIGH_WORD(best.key) == team_min(sg, HIGH_WORD(best.key));
    wins &= (uint)best.key == team_min(sg, wins ? (uint)best.key : ~0U);
    wins &= best.id == team_min(sg, wins ? best.id : NO_ID);
    return team_min(sg, wins ? nearest : TILE);
}

/* Starts each query's sieve at its home: the nearest full subtree with twice as many points as the
 * query has results, if there is one. It takes no spread. */
GROUP_KERNEL select_init(TOUR_ARGUMENTS, global struct select_state *restrict selections)
{
    SUBGROUP_BEGIN(sg);
    const search in = SEARCH;

    EACH_WORK_ITEM (nth) {
        const tour_turn position = TURN(nth);
        uint row = position.row, leaves = 1;
        while (leaves <= key_ranges[row].results / (LEAF / 2))
            leaves *= 2;
        uint full_tiles = (point_count / LEAF & -leaves) * TILE;

        tour way;
        tour_trail stack;
        bool has_subtree =
            tour_start(&way, stack, in, key_ranges + row, position) && full_tiles > 0;
        while (has_subtree && !is_leaf(in, way.at)) {
            uint full = min(((full_tiles - way.first_tile - 1) >> way.shift) + 1, TILE);
            tour_descend(&way, nearest_box(sg, in, &way, ALL_BOXES >> (TILE - full)));
        }
        uint mask = has_subtree ? -leaves : 0;
        if (sg.lane == 0)
            selections[row] = (struct select_state){.left = key_ranges[row],
                                                    .shift = shift_for(key_ranges[row]),
                                                    .subtree = way.first_tile / TILE & mask,
                                                    .subtree_mask = mask};
    }
}

/* Returns false if none of those leaves is this team's. */
INLINE bool keep_to_subtree(tour *way, global const struct select_state *selection)
{
    bool any = (way->ours & selection->subtree_mask * TILE) == 0;
    way->ours |= selection->subtree * TILE;
    way->our_mask |= selection->subtree_mask * TILE;
    return any;
}

/* Counts what is left in each query's sieve, by its bins. The census starts at zero. */
GROUP_KERNEL select_histogram(TOUR_ARGUMENTS, global const struct select_state *restrict selections,
                              global uint *restrict radix_counts)
{
    SUBGROUP_BEGIN(sg);
    local uint all_bins[SUBGROUPS][RADIX_BINS];
    local uint *bins = all_bins[subgroup_in_group()];
    const search in = SEARCH;

    EACH_WORK_ITEM (nth) {
        const tour_turn position = TURN(nth);
        uint row = position.row, open;
        global const struct select_state *selection = selections + row;
        tour way;
        tour_trail stack;
        if (selection->left.results == 0 ||
            !tour_start(&way, stack, in, &selection->left, position) ||
            !keep_to_subtree(&way, selection))
            continue;
        for (uint bin = sg.lane; bin < RADIX_BINS; bin += SUBGROUP_SIZE)
            bins[bin] = 0;
        team_meet(sg);
        do {
            open = boxes_in_scope(sg, in, &way);
            EACH_TILE (tile, way, in, open) {
                keys found = tile_keys(sg, in, tile, &way.query);
                uint inside = points_in_scope(sg, in, &way, tile, found);
                EACH_OF (lane, sg, inside) {
                    neighbour point = neighbour_of(AT(found, lane), in.ids[tile * TILE + lane]);
                    local_add(&bins[bin_of(point, way.first, way.last, selection->shift)], 1);
                }
            }
        } while (tour_next(sg, &way, stack, in, position, open));

        team_meet(sg);
        for (uint bin = sg.lane; bin < RADIX_BINS; bin += SUBGROUP_SIZE) {
            if (bins[bin] > 0)
                atomic_add(&radix_counts[row * RADIX_BINS + bin], bins[bin]);
        }
        tour_report(sg, &way, traces, row);
    }
}
