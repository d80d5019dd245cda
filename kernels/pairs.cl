/* Counts the pairs of a query and a point by their keys. Each edge has a total, of the keys that
 * are below it and not below the edge before; those beyond an ask's last edge are not counted. A
 * query's own point is counted like any other.
 *
 * A work-group has the whole batch's edges and bins in local memory, and adds its bins to the
 * totals at its end. A total is two 32-bit words, because OpenCL 1.2 promises no wider atomics.
 * They start at zero.
 *
 * Defines: those of tour.h. */
#include "tour.h"

/* A tile that spans at most this many bins is compared with each edge. Otherwise each of its points
 * looks for its bin. */
#define FEW_BINS 4

/* Bins from `low` to `high`, inclusive, in one word. */
#define SPAN(low, high) ((low) << 16 | (high))
#define LOW(span) ((span) >> 16)
#define HIGH(span) ((span)&0xffff)

/* One ask's. Bin `count` is what lies beyond them. */
typedef struct {
    local const bits *edges;
    local uint *bins;
    global uint *totals;
    uint count;
} histogram;

INLINE uint bin_of(histogram pairs, bits key, uint low, uint high)
{
    while (low < high) {
        uint middle = (low + high) / 2;
        bool below = key < pairs.edges[middle];
        high = below ? middle : high;
        low = below ? low : middle + 1;
    }
    return low;
}

INLINE void carry(global uint *totals, uint bin, uint old, uint amount)
{
    if (old > ~amount)
        atomic_inc(&totals[2 * bin + 1]);
}

INLINE void add(histogram pairs, uint bin, uint amount)
{
    carry(pairs.totals, bin, local_add(&pairs.bins[bin], amount), amount);
}

/* Adds the boxes that fall in one bin. Returns those that need a closer look, with their spans. */
INLINE uint read_node(lanes team, search in, const tour *way, histogram pairs, uint point_count,
                      words *spans)
{
    keys near = near_keys(team, in, way->at, &way->place);
    keys far = far_keys(team, in, way->at, &way->place);
    uint reached = keys_below(team, near, pairs.edges[pairs.count - 1]) & our_boxes(way), open = 0;
    EACH_OF (box, team, reached) {
        uint low = bin_of(pairs, AT(near, box), 0, pairs.count - 1);
        uint high = bin_of(pairs, AT(far, box), low, pairs.count);
        AT(*spans, box) = SPAN(low, high);
        open |= (uint)(low < high) << box;
        if (low == high && takes_whole_boxes(way))
            add(pairs, low, points_in(way, point_count, box));
    }
    return team_or(team, open);
}

INLINE void read_tile(lanes team, histogram pairs, keys found, uint span)
{
    uint low = LOW(span), high = min(HIGH(span), pairs.count - 1);
    if (high - low >= FEW_BINS) {
        uint inside = keys_below(team, found, pairs.edges[high]);
        EACH_OF (lane, team, inside)
            add(pairs, bin_of(pairs, AT(found, lane), low, high), 1);
        return;
    }
    for (uint bin = low, counted = 0; bin <= high; bin++) {
        uint below = popcount(keys_below(team, found, pairs.edges[bin]));
        if (team.lane == 0 && below > counted)
            add(pairs, bin, below - counted);
        counted = below;
    }
}

GROUP_KERNEL pairs(TOUR_ARGUMENTS, global const ulong *restrict all_edges, local bits *edges,
                   local uint *bins)
{
    LANES_BEGIN(team);
    const search in = SEARCH;
    global uint *totals = (global uint *)(outbox + 1);
    for (uint edge = get_local_id(0); edge < result_count; edge += GROUP) {
        edges[edge] = (bits)all_edges[edge];
        bins[edge] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    EACH_TURN (turn) {
        uint row = ROW_OF(turn), first = scopes[row].first_result, open;
        const histogram pairs = {edges + first, bins + first, totals + 2 * first,
                                 scopes[row].results};
        tour way;
        tour_trail trail;
        if (!tour_start(&way, in, scopes + row, row, turn, spread))
            continue;
        do {
            words spans = {0};
            open = read_node(team, in, &way, pairs, point_count, &spans);
            EACH_TILE (tile, way, in, open)
                read_tile(team, pairs, tile_keys(team, in, tile, &way.query),
                          word_of(team, &spans, tile % TILE));
        } while (tour_advance(&way, trail, in, open));
        tour_report(team, &way, traces, row);
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint bin = get_local_id(0); bin < result_count; bin += GROUP) {
        if (bins[bin] > 0)
            carry(totals, bin, atomic_add(&totals[2 * bin], bins[bin]), bins[bin]);
    }
}
