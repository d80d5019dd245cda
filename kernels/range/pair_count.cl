/* Counts the pairs of a query and a point by their keys, in a histogram for each ask. Those beyond
 * its last edge are not counted. A query's own point is counted like any other.
 *
 * Defines: those of tour.h. */
#include "kernels/lib/bins.h"
#include "kernels/range/traversal.h"

/* A tile that spans at most this many bins is compared with each edge. Otherwise each of its points
 * looks for its bin. */
#define FEW_BINS 4

/* Bins from `low` to `high`, inclusive, in one word. Bin `count` lies beyond the last edge. */
#define SPAN(low, high) ((low) << 16 | (high))
#define LOW(span) ((span) >> 16)
#define HIGH(span) ((span)&0xffff)

/* Adds the boxes that fall in one bin. Returns those that need a closer look, with their spans. */
INLINE uint read_node(subgroup sg, search in, const tour *way, histogram pairs, uint point_count,
                      words *spans)
{
    keys near = near_keys(sg, in, way->at, &way->projected);
    keys far = far_keys(sg, in, way->at, &way->projected);
    uint reached = keys_below(sg, near, pairs.edges[pairs.count - 1]) & our_boxes(way), open = 0;
    EACH_OF (box, sg, reached) {
        uint low = find_bin(pairs, AT(near, box), 0, pairs.count - 1);
        uint high = find_bin(pairs, AT(far, box), low, pairs.count);
        AT(*spans, box) = SPAN(low, high);
        open |= (uint)(low < high) << box;
        if (low == high && takes_whole_boxes(way))
            add_to_bin(pairs, low, points_in(way, point_count, box));
    }
    return team_or(sg, open);
}

INLINE void read_tile(subgroup sg, histogram pairs, keys found, uint span)
{
    uint low = LOW(span), high = min(HIGH(span), pairs.count - 1);
    if (high - low >= FEW_BINS) {
        uint inside = keys_below(sg, found, pairs.edges[high]);
        EACH_OF (lane, sg, inside)
            add_to_bin(pairs, find_bin(pairs, AT(found, lane), low, high), 1);
        return;
    }
    for (uint bin = low, counted = 0; bin <= high; bin++) {
        uint below = popcount(keys_below(sg, found, pairs.edges[bin]));
        if (sg.lane == 0 && below > counted)
            add_to_bin(pairs, bin, below - counted);
        counted = below;
    }
}

GROUP_KERNEL pair_count(TOUR_ARGUMENTS, global const ulong *restrict all_edges, local bits *edges,
                        local uint *bins)
{
    SUBGROUP_BEGIN(sg);
    const search in = SEARCH;
    const histogram all =
        open_bins(all_edges, edges, bins, (global uint *)(output + 1), result_count);

    EACH_WORK_ITEM (nth) {
        const tour_turn position = TURN(nth);
        uint row = position.row, open;
        const histogram pairs = part_of(all, key_ranges[row].first_result, key_ranges[row].results);
        tour way;
        tour_trail stack;
        if (!tour_start(&way, stack, in, key_ranges + row, position))
            continue;
        do {
            words spans = {0};
            open = read_node(sg, in, &way, pairs, point_count, &spans);
            EACH_TILE (tile, way, in, open)
                read_tile(sg, pairs, tile_keys(sg, in, tile, &way.query),
                          word_of(sg, &spans, tile % TILE));
        } while (tour_next(sg, &way, stack, in, position, open));
        tour_report(sg, &way, traces, row);
    }
    close_bins(all);
}
