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

GROUP_KERNEL range_count(TOUR_ARGUMENTS)
{
    SUBGROUP_BEGIN(sg);
    const search in = SEARCH;
    global uint *counts = (global uint *)(output + 1);

    EACH_WORK_ITEM (nth) {
        const tour_turn position = TURN(nth);
        uint row = position.row;
        tour way;
        tour_trail stack;
        if (!tour_start(&way, stack, in, key_ranges + row, position))
            continue;
        uint found = 0, open;
        bits limit = way.last.key + 1;
        do {
            open = keys_below(sg, near_keys(sg, in, way.at, &way.projected), limit);
            open &= our_boxes(&way);
            uint whole = open & keys_below(sg, far_keys(sg, in, way.at, &way.projected), limit);
            if (whole != 0 && takes_whole_boxes(&way))
                found += points_in_all(&way, point_count, whole);
            open ^= whole;
            EACH_TILE (tile, way, in, open)
                found += popcount(keys_below(sg, tile_keys(sg, in, tile, &way.query), limit));
        } while (tour_next(sg, &way, stack, in, position, open));

        if (sg.lane == 0 && found != 0)
            atomic_add(&counts[key_ranges[row].first_result], found);
        tour_report(sg, &way, traces, row);
    }
}
