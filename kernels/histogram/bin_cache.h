/* Counts for a gauge whose bins are too many for local memory. A work-group's points lie close
 * together, so it has frames there for the pages of bins that a sample of them fall in. A value in
 * any other page goes straight to its total.
 *
 * Defines: FRAMES, and those of bins.h. */
#ifndef KERNELS_HISTOGRAM_BIN_CACHE_H
#define KERNELS_HISTOGRAM_BIN_CACHE_H

#include "kernels/layout.h"
#include "kernels/lib/bins.h"

#define FRAMED_BINS (FRAMES * PAGE_BINS)

/* Shifts that take every bin beyond the frames. */
#define UNSEEN (1U << 30)
#define UNFRAMED (1U << 29)

/* It is no larger than FRAME_SIZE for each frame, and BESIDE_FRAMES. */
typedef struct {
    union {
        uint counts[FRAMED_BINS];
        uint4 quads[FRAMED_BINS / 4];
    } frames;
    uint shifts[PAGES]; /* from a page's bins to their counts; the sum may wrap */
    uint pages[FRAMES];
    uint claims;
    ushort samples[PAGE_SAMPLES]; /* their pages */
} folio;

/* Where in a run of points the nth sample is. A regular stride would fall in step with the tree's
 * splits, and miss whole pages. */
INLINE uint sample_at(uint nth, uint points)
{
    return mul_hi(nth * 2654435769U, points);
}

/* For a run of the samples. */
INLINE void claim_frames(local folio *self, uint first, uint end)
{
    for (uint nth = first + get_local_id(0); nth < end; nth += GROUP) {
        uint page = self->samples[nth];
        if (atomic_cmpxchg(&self->shifts[page], UNSEEN, UNFRAMED) != UNSEEN)
            continue;
        uint frame = local_inc(&self->claims);
        if (frame < FRAMES) {
            self->pages[frame] = page;
            atomic_xchg(&self->shifts[page], (frame - page) * PAGE_BINS);
        }
    }
    group_barrier(CLK_LOCAL_MEM_FENCE);
}

/* The whole work-group opens it, once each has written its samples, and closes it. */
INLINE void open_folio(local folio *self)
{
    for (uint i = get_local_id(0); i < FRAMED_BINS / 4; i += GROUP)
        self->frames.quads[i] = 0;
    for (uint page = get_local_id(0); page < PAGES; page += GROUP)
        self->shifts[page] = UNSEEN;
    if (get_local_id(0) == 0)
        self->claims = 0;
    group_barrier(CLK_LOCAL_MEM_FENCE);
    /* Additions to one total queue, so a crowded page must not lose the race for a frame. */
    claim_frames(self, 0, min(FRAMES, PAGE_SAMPLES));
    claim_frames(self, min(FRAMES, PAGE_SAMPLES), PAGE_SAMPLES);
}

/* Those that have their bit in `inside`. */
INLINE void count_in_folio(local folio *self, histogram column, const uint bins[HANDFUL],
                           uint inside)
{
    uint places[HANDFUL], farthest = 0;
    UNROLL
    for (uint i = 0; i < HANDFUL; i++) {
        places[i] = bins[i] + self->shifts[bins[i] / PAGE_BINS];
        farthest = max(farthest, places[i]);
    }
    if (farthest < FRAMED_BINS && inside == (1U << HANDFUL) - 1) {
        UNROLL
        for (uint i = 0; i < HANDFUL; i++)
            local_inc(&self->frames.counts[places[i]]);
        return;
    }
    UNROLL
    for (uint i = 0; i < HANDFUL; i++) {
        if (inside >> i & 1 && places[i] < FRAMED_BINS)
            local_inc(&self->frames.counts[places[i]]);
    }
    UNROLL
    for (uint i = 0; i < HANDFUL; i++) {
        if (inside >> i & 1 && places[i] >= FRAMED_BINS)
            add_to_total(column, bins[i], 1);
    }
}

INLINE void close_folio(local folio *self, histogram column)
{
    group_barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = get_local_id(0); i < min(self->claims, FRAMES) * PAGE_BINS; i += GROUP) {
        if (self->frames.counts[i] > 0)
            add_to_total(column, self->pages[i / PAGE_BINS] * PAGE_BINS + i % PAGE_BINS,
                         self->frames.counts[i]);
    }
}

#endif
