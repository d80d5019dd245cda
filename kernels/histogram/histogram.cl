/* Histograms of some columns, over the points that pass a request's filters. A work-item takes a
 * strip of points: four neighbouring lanes of four tiles in a row.
 *
 * Defines: PERIODIC; FLAT, if the points lie row after row; those of bins.h; and with SPILLED,
 * CACHED_PAGES. */
#define SHORT_TOTALS /* an index has fewer than 2^32 points */
#include "kernels/layout.h"
#include "kernels/lib/bins.h"

/* ---- Finding the bins of values, in one column's part of the histogram ---- */

/* A bisection's last steps, from a range of this many bins, are unrolled. */
#define SHORT_RANGE 128U

/* Rounding keeps places in the order of their values, so only the nearest edge needs a test. */
INLINE uint even_bin(histogram column, struct bin_spec spec, real value)
{
    real place = (value - as_real((bits)spec.origin)) * as_real((bits)spec.scale);
    place = GREATER(place, (real)0);
    place = LESSER(place, (real)(column.count - SPARE_RESULTS));
    real nearest = rint(place);
    uint edge = (uint)nearest;
#if SPILLED
    /* The edges are in global memory, so only a value near one reads it. */
    bool is_near_edge = fabs(place - nearest) <= as_real((bits)spec.error_bound);
#else
    bool is_near_edge = true;
#endif
    return edge + (is_near_edge ? ordinal_of(value) >= (bits)column.edges[edge] : place > nearest);
}

/* Moves each value that many bins on, if it belongs there or beyond. Offsets are in bytes, which
 * spares a GPU a quarter of its instructions. */
INLINE void advance(histogram column, const real values[STRIP], uint offsets[STRIP], uint bins)
{
    UNROLL
    for (uint i = 0; i < STRIP; i++) {
        uint next = offsets[i] + bins * EDGE_SIZE;
        offsets[i] = ordinal_of(values[i]) >= edge_at(column, next - EDGE_SIZE) ? next : offsets[i];
    }
}

/* The bins of the least and the greatest. Points lie close together, so those often leave few. */
INLINE uint2 bracket(histogram column, const real values[STRIP])
{
    bits least = ~(bits)0, greatest = 0;
    UNROLL
    for (uint i = 0; i < STRIP; i++) {
        least = min(least, ordinal_of(values[i]));
        greatest = max(greatest, ordinal_of(values[i]));
    }
    uint low = 0, high = 0;
    for (uint left = column.count; left > 1; left -= left / 2) {
        low += least >= (bits)column.edges[low + left / 2 - 1] ? left / 2 : 0;
        high += greatest >= (bits)column.edges[high + left / 2 - 1] ? left / 2 : 0;
    }
    return (uint2)(low, high);
}

/* Bisects for all the values in step, so that no read waits for another's. */
INLINE void bisect(histogram column, const real values[STRIP], uint bins[STRIP])
{
    uint2 ends = bracket(column, values);
    uint offsets[STRIP], left = ends.y - ends.x + 1;
    UNROLL
    for (uint i = 0; i < STRIP; i++)
        offsets[i] = ends.x * EDGE_SIZE;
    for (; left > SHORT_RANGE; left -= left / 2)
        advance(column, values, offsets, left / 2);
    if (left > 1) {
        /* One odd step leaves a power of two, so that the rest are constants. */
        uint power = 1U << (31 - clz(left - 1));
        advance(column, values, offsets, left - power);
        UNROLL
        for (uint step = SHORT_RANGE / 4; step > 0; step /= 2) {
            if (step < power)
                advance(column, values, offsets, step);
        }
    }
    UNROLL
    for (uint i = 0; i < STRIP; i++)
        bins[i] = offsets[i] / EDGE_SIZE;
}

INLINE void bins_of_strip(histogram column, struct bin_spec spec, const real values[STRIP],
                          uint bins[STRIP])
{
    if (spec.scale == 0) {
        bisect(column, values, bins);
        return;
    }
    UNROLL
    for (uint i = 0; i < STRIP; i++)
        bins[i] = even_bin(column, spec, values[i]);
}

#if SPILLED

/* ---- The bin cache ----
 *
 * For a column with more bins than local memory holds. A work-group's points lie close together, so
 * it caches the pages of bins that a sample of them fall in. A value in any other page goes
 * straight to its total. */

#define CACHED_BINS (CACHED_PAGES * PAGE_BINS)

/* Shifts that take every bin beyond the cache. */
#define UNSEEN (1U << 30)
#define UNCACHED (1U << 29)

/* No larger than CACHED_PAGE_SIZE for each page, and BIN_CACHE_OVERHEAD. */
typedef struct {
    union {
        uint counts[CACHED_BINS];
        uint4 quads[CACHED_BINS / 4];
    } cached;
    uint shifts[PAGES]; /* from a page's bins to their counts; the sum may wrap */
    uint pages[CACHED_PAGES];
    uint claims;
    ushort samples[PAGE_SAMPLES]; /* their pages */
} bin_cache;

/* Where in a run of points the nth sample is. A regular stride would fall in step with the tree's
 * splits, and miss whole pages. */
INLINE uint sample_at(uint nth, uint points)
{
    return mul_hi(nth * 2654435769U, points);
}

/* Gives the pages of a run of samples their entries in the cache, while any are free. */
INLINE void claim_entries(local bin_cache *self, uint first, uint end)
{
    for (uint nth = first + get_local_id(0); nth < end; nth += GROUP) {
        uint page = self->samples[nth];
        if (atomic_cmpxchg(&self->shifts[page], UNSEEN, UNCACHED) != UNSEEN)
            continue;
        uint entry = local_inc(&self->claims);
        if (entry < CACHED_PAGES) {
            self->pages[entry] = page;
            atomic_xchg(&self->shifts[page], (entry - page) * PAGE_BINS);
        }
    }
    group_barrier(CLK_LOCAL_MEM_FENCE);
}

/* The whole work-group opens the cache, once each work-item has written its samples, and closes
 * it. */
INLINE void open_cache(local bin_cache *self)
{
    for (uint i = get_local_id(0); i < CACHED_BINS / 4; i += GROUP)
        self->cached.quads[i] = 0;
    for (uint page = get_local_id(0); page < PAGES; page += GROUP)
        self->shifts[page] = UNSEEN;
    if (get_local_id(0) == 0)
        self->claims = 0;
    group_barrier(CLK_LOCAL_MEM_FENCE);
    /* Additions to one total queue, so a crowded page must not lose the race for an entry. */
    claim_entries(self, 0, min(CACHED_PAGES, PAGE_SAMPLES));
    claim_entries(self, min(CACHED_PAGES, PAGE_SAMPLES), PAGE_SAMPLES);
}

/* Counts the values that have their bit in `inside`. */
INLINE void count_in_cache(local bin_cache *self, histogram column, const uint bins[STRIP],
                           uint inside)
{
    uint slots[STRIP], farthest = 0;
    UNROLL
    for (uint i = 0; i < STRIP; i++) {
        slots[i] = bins[i] + self->shifts[bins[i] / PAGE_BINS];
        farthest = max(farthest, slots[i]);
    }
    if (farthest < CACHED_BINS && inside == (1U << STRIP) - 1) {
        UNROLL
        for (uint i = 0; i < STRIP; i++)
            local_inc(&self->cached.counts[slots[i]]);
        return;
    }
    UNROLL
    for (uint i = 0; i < STRIP; i++) {
        if (inside >> i & 1 && slots[i] < CACHED_BINS)
            local_inc(&self->cached.counts[slots[i]]);
    }
    UNROLL
    for (uint i = 0; i < STRIP; i++) {
        if (inside >> i & 1 && slots[i] >= CACHED_BINS)
            add_to_total(column, bins[i], 1);
    }
}

INLINE void close_cache(local bin_cache *self, histogram column)
{
    group_barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = get_local_id(0); i < min(self->claims, CACHED_PAGES) * PAGE_BINS; i += GROUP) {
        if (self->cached.counts[i] > 0)
            add_to_total(column, self->pages[i / PAGE_BINS] * PAGE_BINS + i % PAGE_BINS,
                         self->cached.counts[i]);
    }
}

#endif

/* ---- Reading the points ---- */

#define QUAD 4U
#define TILE_QUADS (TILE / QUAD) /* in a tile */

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

/* A bit for each of the strip's points that is not padding. */
INLINE uint points_of(table in, uint strip)
{
    uint first = strip / TILE_QUADS * QUAD * TILE + strip % TILE_QUADS * QUAD, points = 0;
    UNROLL
    for (uint i = 0; i < QUAD; i++)
        points |= ((1U << min(sub_sat(in.points, first + i * TILE), QUAD)) - 1) << (i * QUAD);
    return points;
}

INLINE real4 read_quad(table in, size_t tile, uint nth, uint column)
{
#if FLAT
    global const real *values = (global const real *)in.quads + column;
    uint4 points = min((uint)tile * TILE + nth * QUAD + (uint4)(0, 1, 2, 3), in.points - 1);
    ulong4 at = convert_ulong4(points) * in.dimensions;
    return in.points == 0 ? 0 : (real4)(values[at.x], values[at.y], values[at.z], values[at.w]);
#else
    return in.quads[(tile * in.dimensions + column) * TILE_QUADS + nth];
#endif
}

INLINE void read_column(table in, uint strip, uint column, real values[STRIP])
{
    UNROLL
    for (uint i = 0; i < QUAD; i++) {
        size_t tile = min(strip / TILE_QUADS * QUAD + i, in.last_tile);
        real4 quad = read_quad(in, tile, strip % TILE_QUADS, column);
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

INLINE uint bin_of_value(histogram column, struct bin_spec spec, real value)
{
    return spec.scale == 0 ? find_bin(column, ordinal_of(value), BIN_BELOW, column.count - 1)
                           : even_bin(column, spec, value);
}

/* Samples `points` points from the `first`, which may pass the end. */
INLINE void take_samples(local bin_cache *cache, table in, uint first, uint points,
                         histogram column, global const struct bin_spec *spec)
{
    global const real *values = (global const real *)in.quads;
    points = min(points, sub_sat(in.points, first));
    for (uint nth = get_local_id(0); nth < PAGE_SAMPLES; nth += GROUP) {
        size_t point = first + sample_at(nth, points), row = point / TILE * in.dimensions;
        size_t at = (row + spec->column) * TILE + point % TILE;
        cache->samples[nth] =
            points == 0 ? 0
                        : bin_of_value(column, *spec, column_value(in, spec->column, values[at])) /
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

/* Counts the columns from `first` to `last` of the request that is `request_at` words into the
 * input; one that spills goes alone. Their edges start at `first_result`. Each work-group has
 * `share` strips, and the launch's first is `first_group`. */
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
