/* The flush: queries wait at leaves, and each leaf is read once for all of them. A round has:
 *
 *   a source         an op's kernel, which pairs queries with the leaves that they reach
 *   bucket_offsets   gives each of those leaves a buffer, and cuts the buffers into jobs
 *   bucket_scatter   puts the pairs into the buffers
 *   flush_filter     tests each leaf against its buffer, and writes each pair's candidate mask
 *   a sink           an op's kernel, which computes the candidates exactly
 *
 * No list of candidates can overflow, because every pair has room for its whole mask. A source
 * gets the pairs that it claims if they start below the capacity; the arrays have room for the one
 * claim that crosses it. A query that is refused waits a round where it stands. */
#ifndef KERNELS_FLUSH_FLUSH_H
#define KERNELS_FLUSH_FLUSH_H

#include "kernels/lib/search.h"
#include "kernels/lib/workgroup.h"

/* A query's bound is the first word of its `bound_stride` words in `bounds`. An entry of a buffer
 * is (pair, row), and a job (first entry, leaf over its count of entries). A launch takes those
 * jobs from `first_job` to before `end_job` that there are. The last two are null for the exact
 * filter. */
#define FLUSH_FILTER_ARGUMENTS                                                               \
    SEARCH_ARGUMENTS, global const ulong *restrict bounds, uint bound_stride,                \
        global const struct round_counters *restrict counters, uint first_job, uint end_job, \
        global const uint2 *restrict jobs, global const uint2 *restrict entries,             \
        global uint *restrict masks, global const real *restrict leaf_scales,                \
        global const uint4 *restrict points_f16

typedef struct {
    global const ulong *words;
    uint stride;
} bound_array;

INLINE real bound_of(bound_array bounds, uint row)
{
    return as_real((bits)bounds.words[row * bounds.stride]);
}

typedef struct {
    uint leaf, first_entry, entries;
} job;

INLINE job job_of(uint2 packed)
{
    return (job){packed.y >> JOB_BITS, packed.x, packed.y % (1 << JOB_BITS)};
}

/* The last leaf may be short. */
INLINE uint tiles_in_leaf(search in, uint leaf)
{
    return min(in.tile_count - leaf * TILE, TILE);
}

/* For a source. Neighbouring queries want the same leaves, and would queue at one counter for each.
 * So a buffer is counted in `stripes`, a power of two, and work-groups take them in turn. */
INLINE void add_pair(search in, global struct pair *pair, global struct round_counters *counters,
                     uint stripes, uint leaf, uint row)
{
    global uint *sizes = (global uint *)(counters + 1);
    uint leaves = (in.tile_count + TILE - 1) / TILE;
    uint counter = ((uint)get_group_id(0) & (stripes - 1)) * leaves + leaf;
    *pair = (struct pair){leaf, counter, atomic_inc(&sizes[counter]), row};
}

#endif
