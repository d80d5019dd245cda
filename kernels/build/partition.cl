/* The steps of a build that subgroups take: choosing axes, and moving points to their sides.
 *
 * Defines: those of build.h and subgroup.h. */
#include "kernels/build/build.h"
#include "kernels/lib/subgroup.h"

#define SHARE_TILES (SPLIT_SHARE / TILE)

/* ---- Within a segment ---- */

/* The axis_rank() of a segment, whose samples are found through `leaf_order` if `in_leaf`. */
INLINE uint rank_axis(global const real *rows, global const uint *order, bool in_leaf,
                      local const ushort *leaf_order, uint first, uint count, uint axis)
{
    uint leaf = first / LEAF * LEAF, samples_bits = sample_bits(count, AXES);
    double sum = 0, squares = 0;
    double origin =
        coordinate_at(rows, order, in_leaf ? leaf + leaf_order[first % LEAF] : first, axis);
#pragma unroll 16
    for (uint nth = 0; nth < 1U << samples_bits; nth++) {
        uint at = sample_position(first, count, samples_bits, nth);
        double gap =
            coordinate_at(rows, order, in_leaf ? leaf + leaf_order[at % LEAF] : at, axis) - origin;
        sum += gap;
        squares += gap * gap;
    }
    return axis_rank(axis, 1U << samples_bits, sum, squares);
}

/* A stable partition, part of the way through a segment. */
typedef struct {
    bits median;
    uint ties;        /* that have yet to go left */
    uint left, right; /* the next position on each side */
} partition;

/* Takes the next 32 keys, and returns this lane's new position. After the last point, lanes must
 * bring keys that are above all others. */
INLINE uint next_position(subgroup sg, partition *to, bits key)
{
    uint ties = subgroup_ballot(sg, key == to->median);
    bool is_left =
        key < to->median || (key == to->median && members_below(ties, sg.lane) < to->ties);
    uint lefts = subgroup_ballot(sg, is_left), below = members_below(lefts, sg.lane);
    uint position = is_left ? to->left + below : to->right + sg.lane - below;
    to->ties -= min(popcount(ties), to->ties);
    to->left += popcount(lefts);
    to->right += TILE - popcount(lefts);
    return position;
}

/* ---- A level above the leaves ---- */

/* Starts a segment's radix select. One that is not split gets a median above all its keys. */
GROUP_KERNEL choose_axes(BUILD_ARGUMENTS)
{
    SUBGROUP_BEGIN(sg);
    uint segment = SUBGROUP_NUMBER;
    if (segment > segment_of(point_count - 1, size_bits))
        return;
    uint first = (uint)((ulong)segment << size_bits), least = UINT_MAX;
    uint count = segment_count(point_count, first, size_bits), left = 1U << (size_bits - 1);
    for (uint axis = sg.lane; axis < AXES; axis += TILE)
        least = min(least, rank_axis(rows, order, false, 0, first, count, axis));
    least = subgroup_min(sg, least);

    global struct split *split = splits + segment;
    for (uint bin = sg.lane; bin < RADIX_BINS; bin += TILE)
        split->bins[bin] = 0;
    if (sg.lane == 0) {
        split->axis = axis_of(least);
        split->median = count > left ? 0 : ULONG_MAX;
        split->ties = count > left ? left : 0;
    }
}

/* Where a share's points go: a run of positions on each side. */
typedef struct {
    uint first[2], count[2];
} runs;

/* Writes the share's points' numbers, or else one column of their rows, which `staged` has in their
 * new order. Each write is of one cache line, as a partial one costs as much. */
INLINE void write_runs(subgroup sg, runs to, local const bits *staged, bool is_order,
                       global uint *next_order, global bits *next_rows, uint column)
{
    UNROLL
    for (uint side = 0; side < 2; staged += to.count[side++]) {
        for (int nth = (int)(sg.lane - to.first[side] % TILE); nth < (int)to.count[side];
             nth += TILE) {
            if (nth >= 0 && is_order)
                next_order[to.first[side] + nth] = (uint)staged[nth];
            else if (nth >= 0)
                next_rows[value_at(to.first[side] + nth, AXES, column)] = staged[nth];
        }
    }
}

/* The position of a lane's point in a tile of the share from `first`, or else of the last point. */
#define OWN_POSITION(tile) (first + min((tile)*TILE + sg.lane, count - 1))

/* Takes a share of the points to their sides. A segment's first share also writes its plane, if the
 * level has `planes`. */
GROUP_KERNEL move_points(BUILD_ARGUMENTS, global bits *restrict next_rows,
                         global uint *restrict next_order, global real2 *restrict planes,
                         uint first_plane)
{
    SUBGROUP_BEGIN(sg);
    local bits all_staged[SUBGROUPS][SPLIT_SHARE];
    local bits *staged = all_staged[subgroup_in_group()];
    uint share = SUBGROUP_NUMBER, first = share * SPLIT_SHARE;
    if (share > (point_count - 1) / SPLIT_SHARE)
        return;
    uint count = min(point_count - first, SPLIT_SHARE), segment = segment_of(first, size_bits);
    uint start = (uint)((ulong)segment << size_bits), side_size = 1U << (size_bits - 1);
    global const struct split *split = splits + segment;
    uint axis = split->axis, ties = min(sides[share].y, split->ties), lefts = sides[share].x + ties;
    if (planes && first == start && point_count - start > side_size && sg.lane == 0)
        planes[first_plane + segment] = (real2)(coordinate_of((bits)split->median), (real)axis);

    bits own[SHARE_TILES];
    uint points[SHARE_TILES], places[SHARE_TILES];
    UNROLL
    for (uint tile = 0; tile < SHARE_TILES; tile++) {
        uint at = OWN_POSITION(tile);
        own[tile] = MOVES_ROWS ? key_of(coordinate_at(rows, order, at, axis)) : keys[at];
        points[tile] = point_at(order, at);
    }
    partition next = {(bits)split->median, split->ties - ties, 0, SPLIT_SHARE};
    UNROLL
    for (uint tile = 0; tile < SHARE_TILES; tile++)
        places[tile] =
            next_position(sg, &next, tile * TILE + sg.lane < count ? own[tile] : ~(bits)0);
    const runs to = {{start + lefts, first + side_size - lefts}, {next.left, count - next.left}};
    UNROLL
    for (uint tile = 0; tile < SHARE_TILES; tile++) {
        places[tile] -= places[tile] < SPLIT_SHARE ? 0 : SPLIT_SHARE - next.left;
        staged[places[tile]] = points[tile];
    }

    /* Each column is on its way from memory while the one before it is written. The order
     * goes before the first. */
    NO_UNROLL
    for (uint column = 0; column <= (MOVES_ROWS ? AXES : 0); column++) {
        UNROLL
        for (uint tile = 0; MOVES_ROWS && column < AXES && tile < SHARE_TILES; tile++)
            own[tile] = as_bits(coordinate_at(rows, order, OWN_POSITION(tile), column));
        subgroup_barrier(sg);
        write_runs(sg, to, staged, column == 0, next_order, next_rows, column - 1);
        subgroup_barrier(sg);
        UNROLL
        for (uint tile = 0; tile < SHARE_TILES; tile++)
            staged[places[tile]] = own[tile];
    }
}

/* ---- The levels within a leaf ---- */

/* Finds a median bit by bit, from the first in which the keys differ, until the right number of
 * them are below it. `count` is a multiple of two tiles. */
INLINE partition bisect(subgroup sg, local const bits *keys, uint first, uint count, uint rank)
{
    uint differing = 1, below = 0; /* if no high words differ, it starts from their last bit */
    for (uint at = first + sg.lane; at < first + count; at += TILE)
        differing |= HIGH_WORD(keys[at] ^ keys[first]);
    bits bit = SIGN >> clz(subgroup_or(sg, differing)), median = keys[first] & -bit & ~bit;
    for (; bit > 0 && below < rank; bit >>= 1) {
        uint own = 0;
        for (uint at = first + sg.lane; at < first + count; at += 2 * TILE)
            own += (keys[at] < (median | bit)) + (keys[at + TILE] < (median | bit));
        uint all = subgroup_sum(sg, own);
        median |= all <= rank ? bit : 0;
        below = all <= rank ? all : below;
    }
    return (partition){median, rank - below, first, first + rank};
}

/* Splits a leaf down to its tiles, and lists the row for each of its positions. Padding has keys
 * above all others, so it stays at the end. */
GROUP_KERNEL split_leaves(BUILD_ARGUMENTS, global uint *sources)
{
    SUBGROUP_BEGIN(sg);
    local bits all_keys[SUBGROUPS][LEAF];
    local ushort all_orders[SUBGROUPS][2][LEAF];
    local uint all_ranks[SUBGROUPS][TILE];
    local bits *leaf_keys = all_keys[subgroup_in_group()];
    local ushort *own = all_orders[subgroup_in_group()][0], *next = own + LEAF;
    local uint *ranks = all_ranks[subgroup_in_group()];
    if (SUBGROUP_NUMBER > (point_count - 1) / LEAF)
        return;
    uint leaf = SUBGROUP_NUMBER * LEAF, count = min(point_count - leaf, LEAF);
    for (uint at = sg.lane; at < LEAF; at += TILE)
        own[at] = (ushort)at;

    NO_UNROLL
    for (uint level_bits = 2 * TILE_BITS; level_bits > TILE_BITS; level_bits--) {
        uint size = 1U << level_bits, segments = (count + size - 1) >> level_bits;
        ranks[sg.lane] = UINT_MAX;
        subgroup_barrier(sg);
        for (uint task = sg.lane; task < segments * AXES; task += TILE) {
            uint first = task / AXES << level_bits;
            atomic_min(&ranks[task / AXES], rank_axis(rows, order, true, own, leaf + first,
                                                      min(count - first, size), task % AXES));
        }
        subgroup_barrier(sg);
#pragma unroll 8
        for (uint at = sg.lane; at < LEAF; at += TILE)
            leaf_keys[at] = at < count ? key_of(coordinate_at(rows, order, leaf + own[at],
                                                              axis_of(ranks[at >> level_bits])))
                                       : ~(bits)0;
        subgroup_barrier(sg);

        for (uint first = 0; first < count; first += size) {
            partition to = bisect(sg, leaf_keys, first, size, min(count - first, size / 2));
            for (uint at = first + sg.lane; at < first + size; at += TILE)
                next[next_position(sg, &to, leaf_keys[at])] = own[at];
        }
        subgroup_barrier(sg);
        local ushort *done = own;
        own = next;
        next = done;
    }
    for (uint at = sg.lane; at < count; at += TILE)
        sources[leaf + at] = row_at(order, leaf + own[at]);
}
