/* Counts the pairs of a query and a point by their keys, in a histogram for each group of queries.
 * Pairs beyond its last edge are not counted. A query's own point is counted like any other.
 *
 * Defines: those of traversal.h. */
#define RANGES_ARE_BALLS
#include "kernels/lib/bins.h"
#include "kernels/range/traversal.h"

/* A tile that spans at most this many bins is compared with each edge. Otherwise each of its points
 * looks for its bin. */
#define FEW_BINS 4

/* Bins from `low` to `high`, inclusive, in one word. Bin `count` lies beyond the last edge. */
#define SPAN(low, high) ((low) << 16 | (high))
#define LOW(span) ((span) >> 16)
#define HIGH(span) ((span)&0xffff)

struct visitor {
    histogram all, own; /* the batch's, and the query's part of that */
    uint point_count;
    words spans; /* of the latest node's boxes */
};

INLINE bool visit_begin(visitor *v, subgroup sg, traversal *t, global const struct key_range *range)
{
    v->own = part_of(v->all, range->first_result, range->results);
    return true;
}

/* A box whose near and far keys fall in one bin is counted whole. */
INLINE uint visit_boxes(visitor *v, subgroup sg, search in, const traversal *t, keys near,
                        uint open)
{
    const histogram own = v->own;
    keys far = far_keys(sg, in, t->at, &t->projected);
    uint reached = open & keys_below(sg, near, own.edges[own.count - 1]), spanning = 0;
    EACH_OF (box, sg, reached) {
        uint low = find_bin(own, AT(near, box), 0, own.count - 1);
        uint high = find_bin(own, AT(far, box), low, own.count);
        AT(v->spans, box) = SPAN(low, high);
        spanning |= (uint)(low < high) << box;
        if (low == high && takes_whole_boxes(t))
            add_to_bin(own, low, points_in_box(t, v->point_count, box));
    }
    return subgroup_or(sg, spanning);
}

INLINE void visit_tile(visitor *v, subgroup sg, search in, const traversal *t, uint tile,
                       keys found)
{
    const histogram own = v->own;
    uint span = word_of(sg, &v->spans, tile % TILE);
    uint low = LOW(span), high = min(HIGH(span), own.count - 1);
    if (high - low >= FEW_BINS) {
        uint inside = keys_below(sg, found, own.edges[high]);
        EACH_OF (lane, sg, inside)
            add_to_bin(own, find_bin(own, AT(found, lane), low, high), 1);
        return;
    }
    for (uint bin = low, counted = 0; bin <= high; bin++) {
        uint below = popcount(keys_below(sg, found, own.edges[bin]));
        if (sg.lane == 0 && below > counted)
            add_to_bin(own, bin, below - counted);
        counted = below;
    }
}

INLINE void visit_end(visitor *v, subgroup sg, const traversal *t)
{
}

GROUP_KERNEL pair_count(RANGE_ARGUMENTS, global const ulong *restrict all_edges, local bits *edges,
                        local uint *bins)
{
    SUBGROUP_BEGIN(sg);
    visitor v = {
        .all = open_bins(all_edges, edges, bins, (global uint *)(output + 1), result_count),
        .point_count = point_count,
    };
    traverse(&v, sg, SEARCH, RANGE_LAUNCH);
    close_bins(v.all);
}
