/* Writes the points in each query's scope to its results, which have room for them, in any order.
 * `filled` counts them, from zero.
 *
 * Defines: those of tour.h. */
#include "kernels/range/traversal.h"

GROUP_KERNEL range_list(TOUR_ARGUMENTS, global uint *restrict filled)
{
    SUBGROUP_BEGIN(sg);
    const search in = SEARCH;

    EACH_WORK_ITEM (nth) {
        const tour_turn position = TURN(nth);
        uint row = position.row, open;
        tour way;
        tour_trail stack;
        if (!tour_start(&way, stack, in, key_ranges + row, position))
            continue;
        do {
            open = boxes_in_scope(sg, in, &way);
            EACH_TILE (tile, way, in, open) {
                keys found = tile_keys(sg, in, tile, &way.query);
                uint inside = points_in_scope(sg, in, &way, tile, found), first = 0;
                if (sg.lane == 0 && inside != 0)
                    first =
                        key_ranges[row].first_result + atomic_add(&filled[row], popcount(inside));
                first = from_leader(sg, first);
                EACH_OF (lane, sg, inside)
                    set_result(in, first + popcount(inside & ((1U << lane) - 1)),
                               neighbour_of(AT(found, lane), in.ids[tile * TILE + lane]));
            }
        } while (tour_next(sg, &way, stack, in, position, open));
        tour_report(sg, &way, traces, row);
    }
}
