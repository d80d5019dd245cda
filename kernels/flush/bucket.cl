/* Makes the leaves' buffers for a round of a flush: blocks of one array, with a seat for every
 * pair. Their order varies from run to run, and no answer depends on it.
 *
 * Defines: those of groups.h. */
#include "kernels/layout.h"
#include "kernels/lib/workgroup.h"

/* Replaces the size of each stripe of each buffer by its start, and lists the buffers' jobs. */
GROUP_KERNEL allot(global struct tally *tally, uint leaves, uint stripes,
                   global uint2 *restrict jobs)
{
    global uint *sizes = (global uint *)(tally + 1);
    EACH_OWN (leaf, leaves) {
        uint parts[MAX_STRIPES], size = 0;
#pragma unroll
        for (uint stripe = 0; stripe < MAX_STRIPES; stripe++)
            size += parts[stripe] = stripe < stripes ? sizes[stripe * leaves + leaf] : 0;
        if (size == 0)
            continue;
        uint start = atomic_add(&tally->placed, size);
#pragma unroll
        for (uint stripe = 0, at = start; stripe < MAX_STRIPES; at += parts[stripe++]) {
            if (stripe < stripes)
                sizes[stripe * leaves + leaf] = at;
        }
        uint job = atomic_add(&tally->jobs, (size + JOB_SIZE - 1) / JOB_SIZE);
        for (uint first = 0; first < size; first += JOB_SIZE)
            jobs[job++] = (uint2)(start + first, leaf << JOB_BITS | min(size - first, JOB_SIZE));
    }
}

GROUP_KERNEL seat(global const struct tally *restrict tally,
                  global const struct pair *restrict pairs, global uint2 *restrict seats,
                  global uint *restrict pair_leaves)
{
    global const uint *starts = (global const uint *)(tally + 1);
    EACH_OWN (number, tally->placed) {
        struct pair pair = pairs[number];
        seats[starts[pair.counter] + pair.place] = (uint2)(number, pair.row);
        pair_leaves[number] = pair.leaf;
    }
}
