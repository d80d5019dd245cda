/* Counts for a gauge whose bins are too many for local memory. A work-group's points lie close
 * together, so it has frames there for the pages of bins that a sample of them fall in. A value in
 * any other page goes straight to its total.
 *
 * Defines: FRAMES, and those of bins.h. */
#ifndef KERNELS_HISTOGRAM_BIN_CACHE_H
#define KERNELS_HISTOGRAM_BIN_CACHE_H

#include "kernels/layout.h"
#include "kernels/lib/bins.h"

#define CACHED_BINS (CACHED_PAGES * PAGE_BINS)

/* Shifts that take every bin beyond the frames. */
#define UNSEEN (1U << 30)
#define UNCACHED (1U << 29)

/* It is no larger than FRAME_SIZE for each frame, and BESIDE_FRAMES. */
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

/* For a run of the samples. */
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

/* The whole work-group opens it, once each has written its samples, and closes it. */
INLINE void open_cache(local bin_cache *self)
{
    for (uint i = get_local_id(0); i < CACHED_BINS / 4; i += GROUP)
        self->cached.quads[i] = 0;
    for (uint page = get_local_id(0); page < PAGES; page += GROUP)
        self->shifts[page] = UNSEEN;
    if (get_local_id(0) == 0)
        self->claims = 0;
    group_barrier(CLK_LOCAL_MEM_FENCE);
    /* Additions to one total queue, so a crowded page must not lose the race for a frame. */
    claim_entries(self, 0, min(CACHED_PAGES, PAGE_SAMPLES));
    claim_entries(self, min(CACHED_PAGES, PAGE_SAMPLES), PAGE_SAMPLES);
}

/* Those that have their bit in `inside`. */
INLINE void count_in_cache(local bin_cache *self, histogram column, const uint bins[STRIP],
                           uint inside)
{
    uint projections[STRIP], farthest = 0;
    UNROLL
    for (uint i = 0; i < STRIP; i++) {
        projections[i] = bins[i] + self->shifts[bins[i] / PAGE_BINS];
        farthest = max(farthest, projections[i]);
    }
    if (farthest < CACHED_BINS && inside == (1U << STRIP) - 1) {
        UNROLL
        for (uint i = 0; i < STRIP; i++)
            local_inc(&self->cached.counts[projections[i]]);
        return;
    }
    UNROLL
    for (uint i = 0; i < STRIP; i++) {
        if (inside >> i & 1 && projections[i] < CACHED_BINS)
            local_inc(&self->cached.counts[projections[i]]);
    }
    UNROLL
    for (uint i = 0; i < STRIP; i++) {
        if (inside >> i & 1 && projections[i] >= CACHED_BINS)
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
