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
INLINE uint points_of(table in, uint strip)
{
    uint first = strip / QUADS * QUAD * TILE + strip % QUADS * QUAD, points = 0;
    UNROLL
    for (uint i = 0; i < QUAD; i++)
        points |= ((1U << min(sub_sat(in.points, first + i * TILE), QUAD)) - 1) << (i * QUAD);
    return points;
}

INLINE void read_column(table in, uint strip, uint column, real values[STRIP])
{
    UNROLL
    for (uint i = 0; i < QUAD; i++) {
        size_t tile = min(strip / QUADS * QUAD + i, in.last_tile);
        real4 quad = in.quads[(tile * in.dimensions + column) * QUADS + strip % QUADS];
        values[i * QUAD] = column_value(in, column, quad.s0);
        values[i * QUAD + 1] = column_value(in, column, quad.s1);
        values[i * QUAD + 2] = column_value(in, column, quad.s2);
        values[i * QUAD + 3] = column_value(in, column, quad.s3);
    }
}

INLINE uint inside_filter(table in, uint strip, struct range_filter filter)
{
    real values[STRIP];
    read_column(in, strip, filter.column, values);
    uint inside = 0;
    UNROLL
    for (uint i = 0; i < STRIP; i++) {
        bits value = ordinal_of(values[i]);
        inside |= (uint)(value >= (bits)filter.low && value < (bits)filter.high) << i;
    }
    return inside;
}

#if SPILLED

/* Of so many points from the first, which may pass the end. */
INLINE void take_samples(local bin_cache *cache, table in, uint first, uint points,
                         histogram column, global const struct bin_spec *bin_spec)
{
    global const real *values = (global const real *)in.quads;
    points = min(points, sub_sat(in.points, first));
    for (uint nth = get_local_id(0); nth < PAGE_SAMPLES; nth += GROUP) {
        size_t point = first + sample_at(nth, points), row = point / TILE * in.dimensions;
        size_t at = (row + bin_spec->column) * TILE + point % TILE;
        cache->samples[nth] =
            points == 0
                ? 0
                : bin_of_value(column, *bin_spec, column_value(in, bin_spec->column, values[at])) /
                      PAGE_BINS;
    }
}

#else

INLINE void count_in_bins(histogram column, const uint bins[STRIP], uint inside)
{
    UNROLL
    for (uint i = 0; i < STRIP; i++) {
        if (inside >> i & 1)
            local_inc(&column.bins[bins[i]]);
    }
}

#endif

/* For the gauges from `first` to `last`, of the chart that is that many words into the inbox; one
 * that spills goes alone. Their edges start at `first_result`. Each work-group has `share`
 * handfuls, and the launch's first is `first_group`. */
GROUP_KERNEL column_histogram(global const real4 *restrict tiles, uint dimensions, uint points,
                              uint share, uint first_group, global const ulong *restrict input,
                              uint request_at, uint first, uint last,
                              global const ulong *restrict all_edges,
                              global struct batch_header *restrict output, uint first_result,
                              uint results, local bits *edges, local uint *bins,
                              global struct trace *restrict traces, uint query,
                              global const real *restrict periods)
{
    const table in = {tiles, periods, dimensions, points, sub_sat(points, 1U) / TILE};
    global const struct histogram_query *request =
        (global const struct histogram_query *)(input + request_at);
    global const struct bin_spec *bin_specs = (global const struct bin_spec *)(request + 1);
    global const struct range_filter *filters =
        (global const struct range_filter *)(bin_specs + request->bin_specs);
    const histogram all = open_bins(all_edges + first_result, edges, bins,
                                    (global uint *)(output + 1) + 2 * first_result, results);
    const uint start = (first_group + get_group_id(0)) * share;
    const uint end = min(start + share, STRIPS(in.last_tile + 1));
#if SPILLED
    local bin_cache cache;
    take_samples(&cache, in, start * STRIP, share * STRIP, all, &bin_specs[first]);
    open_cache(&cache);
#endif

    for (uint strip = start + get_local_id(0); strip < end; strip += GROUP) {
        uint inside = points_of(in, strip);
        for (uint i = 0; inside != 0 && i < request->filters; i++)
            inside &= inside_filter(in, strip, filters[i]);
        for (uint i = first, at = 0; inside != 0 && i <= last; at += bin_specs[i++].results) {
            const histogram column = part_of(all, at, bin_specs[i].results);
            real values[STRIP];
            uint found[STRIP];
            read_column(in, strip, bin_specs[i].column, values);
            bins_of_strip(column, bin_specs[i], values, found);
#if SPILLED
            count_in_cache(&cache, column, found, inside);
#else
            count_in_bins(column, found, inside);
#endif
        }
    }

#if SPILLED
    close_cache(&cache, all);
#else
    close_bins(all);
#endif
    if (traces != 0 && start == 0 && get_local_id(0) == 0)
        atomic_inc(SPILLED ? &traces[query].spills : &traces[query].passes);
}
