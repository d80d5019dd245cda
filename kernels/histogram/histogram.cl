/* Counts the values of some columns, for the points inside a chart's fences.
 *
 * A work-item takes a handful of points: four neighbouring lanes of four tiles in a row.
 *
 * Defines: PERIODIC; those of bins.h; and if it spills, those of pages.h. */
#define SHORT_TOTALS /* an index has fewer than 2^32 points */
#include "kernels/histogram/binning.h"
#if SPILLED
#include "kernels/histogram/bin_cache.h"
#endif

#define QUAD 4U
#define QUADS (TILE / QUAD) /* in a tile */

typedef struct {
    global const real4 *quads;
    global const real *periods;
    uint dimensions, points, last_tile;
} table;

/* The device's twin of uncentred(). It tests bits, since a device may flush a denormal to 0. */
INLINE real column_value(table in, uint column, real stored)
{
#if PERIODIC
    real period = in.periods[column], last = as_real(as_bits(period) - 1);
    if (ordinal_of(stored) < ordinal_of(0) && period < INFINITY)
        return LESSER(stored + period, last);
#endif
    return stored;
}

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
        values[i * QUAD] = column_value(in, column, quad.s0);
        values[i * QUAD + 1] = column_value(in, column, quad.s1);
        values[i * QUAD + 2] = column_value(in, column, quad.s2);
        values[i * QUAD + 3] = column_value(in, column, quad.s3);
    }
}

INLINE uint inside_fence(table in, uint handful, struct range_filter filter)
{
    real values[HANDFUL];
    read_column(in, handful, filter.column, values);
    uint inside = 0;
    UNROLL
    for (uint i = 0; i < HANDFUL; i++) {
        bits value = ordinal_of(values[i]);
        inside |= (uint)(value >= (bits)filter.low && value < (bits)filter.high) << i;
    }
    return inside;
}

#if SPILLED

/* Of so many points from the first, which may pass the end. */
INLINE void take_samples(local folio *paged, table in, uint first, uint points, histogram column,
                         global const struct bin_spec *bin_spec)
{
    global const real *values = (global const real *)in.quads;
    points = min(points, sub_sat(in.points, first));
    for (uint nth = get_local_id(0); nth < PAGE_SAMPLES; nth += GROUP) {
        size_t point = first + sample_at(nth, points), row = point / TILE * in.dimensions;
        size_t at = (row + bin_spec->column) * TILE + point % TILE;
        paged->samples[nth] =
            points == 0
                ? 0
                : gauge_one(column, *bin_spec, column_value(in, bin_spec->column, values[at])) /
                      PAGE_BINS;
    }
}

#else

INLINE void count_in_bins(histogram column, const uint bins[HANDFUL], uint inside)
{
    UNROLL
    for (uint i = 0; i < HANDFUL; i++) {
        if (inside >> i & 1)
            local_inc(&column.bins[bins[i]]);
    }
}

#endif

/* For the gauges from `first` to `last`, of the chart that is that many words into the inbox; one
 * that spills goes alone. Their edges start at `first_result`. Each work-group has `share`
 * handfuls, and the launch's first is `first_group`. */
GROUP_KERNEL chart(global const real4 *restrict tiles, uint dimensions, uint points, uint share,
                   uint first_group, global const ulong *restrict inbox, uint chart_at, uint first,
                   uint last, global const ulong *restrict all_edges,
                   global struct batch_header *restrict outbox, uint first_result, uint results,
                   local bits *edges, local uint *bins, global struct trace *restrict traces,
                   uint query, global const real *restrict periods)
{
    const table in = {tiles, periods, dimensions, points, sub_sat(points, 1U) / TILE};
    global const struct histogram_query *asked =
        (global const struct histogram_query *)(inbox + chart_at);
    global const struct bin_spec *bin_specs = (global const struct bin_spec *)(asked + 1);
    global const struct range_filter *filters =
        (global const struct range_filter *)(bin_specs + asked->bin_specs);
    const histogram all = open_bins(all_edges + first_result, edges, bins,
                                    (global uint *)(outbox + 1) + 2 * first_result, results);
    const uint start = (first_group + get_group_id(0)) * share;
    const uint end = min(start + share, HANDFULS(in.last_tile + 1));
#if SPILLED
    local folio paged;
    take_samples(&paged, in, start * HANDFUL, share * HANDFUL, all, &bin_specs[first]);
    open_folio(&paged);
#endif

    for (uint handful = start + get_local_id(0); handful < end; handful += GROUP) {
        uint inside = points_of(in, handful);
        for (uint i = 0; inside != 0 && i < asked->filters; i++)
            inside &= inside_fence(in, handful, filters[i]);
        for (uint i = first, at = 0; inside != 0 && i <= last; at += bin_specs[i++].results) {
            const histogram column = part_of(all, at, bin_specs[i].results);
            real values[HANDFUL];
            uint found[HANDFUL];
            read_column(in, handful, bin_specs[i].column, values);
            gauge_handful(column, bin_specs[i], values, found);
#if SPILLED
            count_in_folio(&paged, column, found, inside);
#else
            count_in_bins(column, found, inside);
#endif
        }
    }

#if SPILLED
    close_folio(&paged, all);
#else
    close_bins(all);
#endif
    if (traces != 0 && start == 0 && get_local_id(0) == 0)
        atomic_inc(SPILLED ? &traces[query].spills : &traces[query].tours);
}
