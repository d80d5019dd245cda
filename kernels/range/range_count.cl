/* Counts the points in each query's scope, which must start at key 0 and end with a key's last id.
 * It adds to the counts, and a query's own point is counted like any other.
 *
 * Defines: those of tour.h. */
#include "kernels/range/traversal.h"

/* Only the last box of the tree can be short. */
INLINE uint points_in_all(const tour *way, uint point_count, uint boxes)
{
    return ((popcount(boxes) - 1) * TILE << way->shift) +
           points_in(way, point_count, TILE - 1 - clz(boxes));
}

GROUP_KERNEL count(TOUR_ARGUMENTS)
{
    LANES_BEGIN(team);
    const search in = SEARCH;
    global uint *counts = (global uint *)(outbox + 1);

    EACH_TURN (nth) {
        const tour_turn turn = TURN(nth);
        uint row = turn.row;
        tour way;
        tour_trail trail;
        if (!tour_start(&way, trail, in, key_ranges + row, turn))
            continue;
        uint found = 0, open;
        bits limit = way.last.key + 1;
        do {
            open = keys_below(team, near_keys(team, in, way.at, &way.place), limit);
            open &= our_boxes(&way);
            uint whole = open & keys_below(team, far_keys(team, in, way.at, &way.place), limit);
            if (whole != 0 && takes_whole_boxes(&way))
                found += points_in_all(&way, point_count, whole);
            open ^= whole;
            EACH_TILE (tile, way, in, open)
                found += popcount(keys_below(team, tile_keys(team, in, tile, &way.query), limit));
        } while (tour_next(team, &way, trail, in, turn, open));

        if (team.lane == 0 && found != 0)
            atomic_add(&counts[key_ranges[row].first_result], found);
        tour_report(team, &way, traces, row);
    }
}
