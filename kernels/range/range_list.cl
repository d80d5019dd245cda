/* Writes the points in each query's scope to its results, which have room for them, in any order.
 * `filled` counts them, from zero.
 *
 * Defines: those of tour.h. */
#include "kernels/range/traversal.h"

GROUP_KERNEL fill(TOUR_ARGUMENTS, global uint *restrict filled)
{
    LANES_BEGIN(team);
    const search in = SEARCH;

    EACH_TURN (nth) {
        const tour_turn turn = TURN(nth);
        uint row = turn.row, open;
        tour way;
        tour_trail trail;
        if (!tour_start(&way, trail, in, key_ranges + row, turn))
            continue;
        do {
            open = boxes_in_scope(team, in, &way);
            EACH_TILE (tile, way, in, open) {
                keys found = tile_keys(team, in, tile, &way.query);
                uint inside = points_in_scope(team, in, &way, tile, found), first = 0;
                if (team.lane == 0 && inside != 0)
                    first =
                        key_ranges[row].first_result + atomic_add(&filled[row], popcount(inside));
                first = from_leader(team, first);
                EACH_OF (lane, team, inside)
                    set_result(in, first + popcount(inside & ((1U << lane) - 1)),
                               neighbour_of(AT(found, lane), in.ids[tile * TILE + lane]));
            }
        } while (tour_next(team, &way, trail, in, turn, open));
        tour_report(team, &way, traces, row);
    }
}
