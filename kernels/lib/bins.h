/* The bins of a histogram. Each edge has a total, of the values that are below it and not below the
 * edge before. A total is two 32-bit words, because OpenCL 1.2 promises no wider atomics. Totals
 * start at zero.
 *
 * A work-group keeps the edges and private bins in local memory, and adds those to the totals at
 * its end.
 *
 * Defines: F64, GROUP; SPILLED, if the bins are too many for local memory; and SHORT_TOTALS, if no
 * total can pass 32 bits, so that no addition waits for its result. */
#ifndef KERNELS_LIB_BINS_H
#define KERNELS_LIB_BINS_H

#include "kernels/lib/real.h"
#include "kernels/lib/workgroup.h"

typedef struct {
#if SPILLED
    global const ulong *edges;
#else
    local const bits *edges;
    local uint *bins;
#endif
    global uint *totals;
    uint count;
} histogram;

/* The histogram of `count` edges from the `first`. */
INLINE histogram part_of(histogram all, uint first, uint count)
{
    all.edges += first;
#if !SPILLED
    all.bins += first;
#endif
    all.totals += 2 * first;
    all.count = count;
    return all;
}

/* The value's bin, which is known to be from `low` to `high`, inclusive. */
INLINE uint find_bin(histogram these, bits value, uint low, uint high)
{
    while (low < high) {
        uint middle = (low + high) / 2;
        bool below = value < these.edges[middle];
        high = below ? middle : high;
        low = below ? low : middle + 1;
    }
    return low;
}

INLINE void carry(histogram these, uint bin, uint old, uint amount)
{
#ifndef SHORT_TOTALS
    if (old > ~amount)
        atomic_inc(&these.totals[2 * bin + 1]);
#endif
}

INLINE void add_to_total(histogram these, uint bin, uint amount)
{
    carry(these, bin, atomic_add(&these.totals[2 * bin], amount), amount);
}

/* edge_at() finds an edge by its offset in bytes. */
#define EDGE_SIZE (uint)(SPILLED ? sizeof(ulong) : sizeof(bits))

#if SPILLED

#define open_bins(all_edges, edges, bins, totals, count) ((histogram){all_edges, totals, count})
#define edge_at(these, offset) \
    (bits)(*(global const ulong *)((global const char *)(these).edges + (offset)))

#else

#define edge_at(these, offset) (*(local const bits *)((local const char *)(these).edges + (offset)))

/* The whole work-group calls open_bins() and close_bins(). */
INLINE histogram open_bins(global const ulong *all_edges, local bits *edges, local uint *bins,
                           global uint *totals, uint count)
{
    for (uint edge = get_local_id(0); edge < count; edge += GROUP) {
        edges[edge] = (bits)all_edges[edge];
        bins[edge] = 0;
    }
    group_barrier(CLK_LOCAL_MEM_FENCE);
    return (histogram){edges, bins, totals, count};
}

INLINE void add_to_bin(histogram these, uint bin, uint amount)
{
    carry(these, bin, local_add(&these.bins[bin], amount), amount);
}

INLINE void close_bins(histogram all)
{
    group_barrier(CLK_LOCAL_MEM_FENCE);
    for (uint bin = get_local_id(0); bin < all.count; bin += GROUP) {
        if (all.bins[bin] > 0)
            add_to_total(all, bin, all.bins[bin]);
    }
}

#endif

#endif
