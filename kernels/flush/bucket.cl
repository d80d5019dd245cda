/* A counting sort of a round's pairs by leaf, which gives each leaf a buffer in one array. The
 * order within a buffer varies from run to run, and no answer depends on it.
 *
 * Defines: those of workgroup.h. */
#include "kernels/layout.h"
#include "kernels/lib/workgroup.h"

/* Replaces the size of each stripe of each buffer by its start, and lists the buffers' jobs. */
GROUP_KERNEL bucket_offsets(global struct round_counters *counters, uint leaves, uint stripes,
                            global uint2 *restrict jobs)
{
    global uint *sizes = (global uint *)(counters + 1);
    EACH_OWN (leaf, leaves) {
        uint parts[MAX_STRIPES], size = 0;
#pragma unroll
        for (uint stripe = 0; stripe < MAX_STRIPES; stripe++)
            size += parts[stripe] = stripe < stripes ? sizes[stripe * leaves + leaf] : 0;
        if (size == 0)
            continue;
        uint start = atomic_add(&counters->placed, size);
#pragma unroll
        for (uint stripe = 0, at = start; stripe < MAX_STRIPES; at += parts[stripe++]) {
            if (stripe < stripes)
                sizes[stripe * leaves + leaf] = at;
        }
        uint job = atomic_add(&counters->jobs, (size + JOB_SIZE - 1) / JOB_SIZE);
        for (uint first = 0; first < size; first += JOB_SIZE)
            jobs[job++] = (uint2)(start + first, leaf << JOB_BITS | min(size - first, JOB_SIZE));
    }
}

GROUP_KERNEL bucket_scatter(global const struct round_counters *restrict counters,
                            global const struct pair *restrict pairs,
                            global uint2 *restrict entries, global uint *restrict pair_leaves)
{
    global const uint *starts = (global const uint *)(counters + 1);
    EACH_OWN (number, counters->placed) {
        struct pair pair = pairs[number];
        entries[starts[pair.counter] + pair.place] = (uint2)(number, pair.row);
        pair_leaves[number] = pair.leaf;
    }
}

/* For a sink that takes pairs in any order: lists those whose masks are not empty. They come
 * roughly leaf by leaf, so that those that run together read the same tiles. */
GROUP_KERNEL list_candidates(global struct round_counters *counters,
                             global const uint2 *restrict entries,
                             global const uint4 *restrict masks, global uint *restrict candidates)
{
    EACH_OWN (entry, counters->placed) {
        uint pair = entries[entry].x, tiles = TILES_IN_MASK(masks[pair]);
        if (tiles != 0) {
            candidates[atomic_inc(&counters->candidates)] = pair;
            atomic_add(&counters->candidate_tiles, popcount(tiles));
        }
    }
}
