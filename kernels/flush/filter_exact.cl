/* The flush's filter for any device: it marks the groups of 8 points that hold a key up to the
 * query's bound. A work-group reads a leaf together, each work-item for two queries of the buffer.
 *
 * Defines: those of search.h and workgroup.h. */
#include "kernels/flush/flush.h"

#define TOGETHER 2

INLINE uint bit_if_within(real8 keys, real bound, uint tile)
{
    return any(keys <= bound) ? FIRST_TILE >> tile : 0;
}

INLINE void filter_block(search in, bound_array all_bounds, uint leaf,
                         const uint2 entries[TOGETHER], uint4 masks[TOGETHER])
{
    global const real *queries[TOGETHER];
    real bounds[TOGETHER];
    UNROLL
    for (uint q = 0; q < TOGETHER; q++) {
        queries[q] = in.queries + (size_t)entries[q].y * DIMENSIONS;
        bounds[q] = bound_of(all_bounds, entries[q].y);
        masks[q] = 0;
    }

    global const real16 *points =
        (global const real16 *)in.tiles + (size_t)leaf * TILE * DIMENSIONS * 2;
    for (uint tile = 0; tile < tiles_in_leaf(in, leaf); tile++, points += DIMENSIONS * 2) {
        real16 low[TOGETHER] = {0, 0}, high[TOGETHER] = {0, 0};
        for (uint j = 0; j < DIMENSIONS; j++) {
            UNROLL
            for (uint q = 0; q < TOGETHER; q++) {
                low[q] = POINT_STEP(low[q], in.periods[j], points[2 * j], queries[q][j]);
                high[q] = POINT_STEP(high[q], in.periods[j], points[2 * j + 1], queries[q][j]);
            }
        }
        UNROLL
        for (uint q = 0; q < TOGETHER; q++)
            masks[q] |= (uint4)(bit_if_within(low[q].lo, bounds[q], tile),
                                bit_if_within(low[q].hi, bounds[q], tile),
                                bit_if_within(high[q].lo, bounds[q], tile),
                                bit_if_within(high[q].hi, bounds[q], tile));
    }
}

GROUP_KERNEL flush_filter(FLUSH_FILTER_ARGUMENTS)
{
    end_job = min(end_job, counters->jobs);
    for (uint number = first_job + get_group_id(0); number < end_job; number += get_num_groups(0)) {
        job task = job_of(jobs[number]);
        for (uint first = get_local_id(0) * TOGETHER; first < task.entries;
             first += GROUP * TOGETHER) {
            uint2 taken[TOGETHER];
            uint4 found[TOGETHER];
            UNROLL
            for (uint q = 0; q < TOGETHER; q++)
                taken[q] = entries[task.first_entry + min(first + q, task.entries - 1)];
            filter_block(SEARCH, (bound_array){bounds, bound_stride}, task.leaf, taken, found);
            UNROLL
            for (uint q = 0; q < TOGETHER; q++)
                ((global uint4 *)masks)[taken[q].x] = found[q];
        }
    }
}
