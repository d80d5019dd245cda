/* Counts the values of some columns, for the points inside a chart's fences.
 *
 * A work-item takes a handful of points: four neighbouring lanes of four tiles in a row.
 *
 * Defines: those of bins.h. */
#define SHORT_TOTALS /* an index has fewer than 2^32 points */
#include "bins.h"
#include "layout.h"

#define QUAD 4U
#define QUADS (TILE / QUAD) /* in a tile */

typedef struct {
    global const real4 *quads;
    uint dimensions, points, last_tile;
} table;

/* A bit for each of its points that is no padding. */
INLINE uint points_of(table in, uint handful)
{
    uint first = handful / QUADS * QUAD * TILE + handful % QUADS * QUAD, points = 0;
    UNROLL
    for (uint i = 0; i < QUAD; i++)
        points |= ((1U << min(sub_sat(in.points, first + i * TILE), QUAD)) - 1) << (i * QUAD);
    return points;
}

INLINE void read_column(table in, uint handful, uint column, real values[HANDFUL])
{
    UNROLL
    for (uint i = 0; i < QUAD; i++) {
        size_t tile = min(handful / QUADS * QUAD + i, in.last_tile);
        real4 quad = in.quads[(tile * in.dimensions + column) * QUADS + handful % QUADS];
        values[i * QUAD] = quad.s0;
        values[i * QUAD + 1] = quad.s1;
        values[i * QUAD + 2] = quad.s2;
        values[i * QUAD + 3] = quad.s3;
    }
}

INLINE bits ordinal_of(real value)
{
    const bits sign = (bits)1 << (8 * sizeof(bits) - 1);
    return ORDINAL(as_bits(value), sign);
}

INLINE uint inside_fence(table in, uint handful, struct fence fence)
{
    real values[HANDFUL];
    read_column(in, handful, fence.column, values);
    uint inside = 0;
    UNROLL
    for (uint i = 0; i < HANDFUL; i++) {
        bits value = ordinal_of(values[i]);
        inside |= (uint)(value >= (bits)fence.low && value < (bits)fence.high) << i;
    }
    return inside;
}

/* Arithmetic only guesses. The edges decide. */
INLINE uint bin_for(histogram column, struct gauge gauge, real value)
{
    real place = (value - as_real((bits)gauge.origin)) * as_real((bits)gauge.scale) + FIRST_BIN;
    place = GREATER(place, (real)BIN_BELOW);
    uint guess = (uint)LESSER(place, (real)(column.count - 1));
    bits ordinal = ordinal_of(value);
    uint low = ordinal < column.edges[guess - 1] ? BIN_BELOW : guess;
    uint high = ordinal < column.edges[guess] ? guess : column.count - 1;
    return find_bin(column, ordinal, low, high);
}

/* For all the values in step, so that no read waits for another's. The points lie close together,
 * so the bins of the least and the greatest often leave few between them. */
INLINE void bisect(histogram column, const real values[HANDFUL], uint bins[HANDFUL])
{
    bits least = ~(bits)0, greatest = 0;
    UNROLL
    for (uint i = 0; i < HANDFUL; i++) {
        least = min(least, ordinal_of(values[i]));
        greatest = max(greatest, ordinal_of(values[i]));
    }
    uint low = find_bin(column, least, BIN_BELOW, column.count - 1);
    uint high = find_bin(column, greatest, low, column.count - 1);
    UNROLL
    for (uint i = 0; i < HANDFUL; i++)
        bins[i] = low;
    for (uint left = high - low + 1; left > 1; left -= left / 2) {
        UNROLL
        for (uint i = 0; i < HANDFUL; i++)
            bins[i] += ordinal_of(values[i]) >= column.edges[bins[i] + left / 2 - 1] ? left / 2 : 0;
    }
}

/* Values in one bin, which it has not been given yet. */
typedef struct {
    uint bin, length;
} run;

#if SPILLED

/* Additions to one word of global memory queue, so they are saved up. There is only one gauge. */
INLINE void count_one(histogram column, uint bin, run *now)
{
    if (bin != now->bin && now->length > 0)
        add_to_bin(column, now->bin, now->length);
    *now = (run){bin, bin == now->bin ? now->length + 1 : 1};
}

/* For the whole work-group. Those in the same bin as its first work-item's are added as one. */
INLINE void end_runs(histogram column, run own, local run *joint)
{
    if (get_local_id(0) == 0)
        *joint = (run){own.bin, 0};
    barrier(CLK_LOCAL_MEM_FENCE);
    if (own.bin == joint->bin)
        local_add(&joint->length, own.length);
    else if (own.length > 0)
        add_to_bin(column, own.bin, own.length);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0)
        add_to_bin(column, joint->bin, joint->length);
}

#else

/* Runs would be slower here: a GPU merges the increments of one local word, but not other sums. */
#define count_one(column, bin, now) local_inc(&(column).bins[bin])
#define end_runs(column, own, joint) (void)(joint)

#endif

INLINE void count_column(table in, uint handful, uint inside, histogram column, struct gauge gauge,
                         run *now)
{
    real values[HANDFUL];
    uint bins[HANDFUL];
    read_column(in, handful, gauge.column, values);
    if (gauge.scale == 0) {
        bisect(column, values, bins);
    } else {
        UNROLL
        for (uint i = 0; i < HANDFUL; i++)
            bins[i] = bin_for(column, gauge, values[i]);
    }
    UNROLL
    for (uint i = 0; i < HANDFUL; i++) {
        if (inside >> i & 1)
            count_one(column, bins[i], now);
    }
}

/* For the gauges from `first` to `last`, of the chart that is that many words into the inbox.
 * Their edges start at `first_result`. */
GROUP_KERNEL chart(global const real4 *restrict tiles, uint dimensions, uint points,
                   global const ulong *restrict inbox, uint chart_at, uint first, uint last,
                   global const ulong *restrict all_edges,
                   global struct batch_header *restrict outbox, uint first_result, uint results,
                   local bits *edges, local uint *bins, global struct trace *restrict traces,
                   uint query)
{
    const table in = {tiles, dimensions, points, sub_sat(points, 1U) / TILE};
    global const struct chart *asked = (global const struct chart *)(inbox + chart_at);
    global const struct gauge *gauges = (global const struct gauge *)(asked + 1);
    global const struct fence *fences = (global const struct fence *)(gauges + asked->gauges);
    const histogram all = open_bins(all_edges + first_result, edges, bins,
                                    (global uint *)(outbox + 1) + 2 * first_result, results);

    local run joint;
    run now = {0};
    EACH_OWN (handful, HANDFULS(in.last_tile + 1)) {
        uint inside = points_of(in, handful);
        for (uint i = 0; inside != 0 && i < asked->fences; i++)
            inside &= inside_fence(in, handful, fences[i]);
        for (uint i = first, at = 0; inside != 0 && i <= last; at += gauges[i++].results)
            count_column(in, handful, inside, part_of(all, at, gauges[i].results), gauges[i], &now);
    }
    end_runs(all, now, &joint);

    close_bins(all);
    if (traces != 0 && get_global_id(0) == 0)
        atomic_inc(SPILLED ? &traces[query].spills : &traces[query].tours);
}
