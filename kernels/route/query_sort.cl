/* Readies a batch for a traversal: projects its queries on a rotated tree's axes, and sorts them by
 * where they lie, so that those that run together read the same tiles. The sort is a histogram, a
 * prefix sum and a scatter. The order within a bin varies from run to run, and no answer depends on
 * it.
 *
 * Defines: F64; those of workgroup.h; and BINS, how many counters fit in local memory. */
#include "kernels/layout.h"
#include "kernels/lib/real.h"
#include "kernels/lib/workgroup.h"

/* The device's twin of pca_project(). */
GROUP_KERNEL rotate_queries(global const real *restrict basis, uint dimensions, uint axes,
                            global const real *restrict queries, uint query_count,
                            global real *restrict projections)
{
    EACH_OWN (query, query_count) {
        real key = 0, place[MAX_AXES] = {0};
        for (uint j = 0; j < dimensions; j++) {
            global const real *row = basis + j * (1 + MAX_AXES);
            real gap = queries[(size_t)query * dimensions + j] - row[0];
            key = fma(gap, gap, key);
#pragma unroll
            for (uint axis = 0; axis < MAX_AXES; axis++)
                place[axis] = fma(gap, row[1 + axis], place[axis]);
        }
        global real *out = projections + (size_t)query * (axes + 1);
#pragma unroll
        for (uint axis = 0; axis < MAX_AXES; axis++) {
            if (axis < axes)
                out[axis] = place[axis];
        }
        out[axes] = MARGIN(key, dimensions, REAL_EPSILON, REAL_MIN);
    }
}

/* The subtree that a query comes to, that many planes down. */
static uint bin_of(global const real *place, global const real2 *planes, uint levels)
{
    uint plane = 1;
    for (uint level = 0; level < levels; level++)
        plane = 2 * plane + (place[(uint)planes[plane].y] >= planes[plane].x);
    return plane - (1U << levels);
}

/* Gives each query an entry, (bin, place in that bin), and adds up the bins' sizes, which must
 * start at zero. A group counts on its own, then claims each run of places at once. */
GROUP_KERNEL query_histogram(global const real2 *restrict planes, uint levels,
                             global const real *restrict projections, uint stride, uint query_count,
                             global uint2 *restrict entries, global uint *restrict sizes)
{
    local uint bins[BINS];
    for (uint bin = get_local_id(0); bin < 1U << levels; bin += GROUP)
        bins[bin] = 0;
    group_barrier(CLK_LOCAL_MEM_FENCE);

    EACH_OWN (query, query_count) {
        uint bin = bin_of(projections + (size_t)query * stride, planes, levels);
        entries[query] = (uint2)(bin, atomic_inc(&bins[bin]));
    }
    group_barrier(CLK_LOCAL_MEM_FENCE);

    for (uint bin = get_local_id(0); bin < 1U << levels; bin += GROUP) {
        if (bins[bin] > 0)
            bins[bin] = atomic_add(&sizes[bin], bins[bin]);
    }
    group_barrier(CLK_LOCAL_MEM_FENCE);

    EACH_OWN (query, query_count) {
        uint2 entry = entries[query];
        entries[query] = (uint2)(entry.x, entry.y + bins[entry.x]);
    }
}

/* Replaces each value by the sum of those before it. One work-group runs it. */
GROUP_KERNEL prefix_sum(global uint *values, uint count)
{
    local uint sums[GROUP];
    uint item = get_local_id(0), share = (count + GROUP - 1) / GROUP;
    uint first = min(item * share, count), end = min(first + share, count);

    uint own = 0;
    for (uint i = first; i < end; i++)
        own += values[i];

    uint total, sum = group_scan(sums, own, &total);
    for (uint i = first; i < end; i++) {
        uint value = values[i];
        values[i] = sum;
        sum += value;
    }
}

GROUP_KERNEL query_scatter(global const uint2 *restrict entries, uint query_count,
                           global const uint *restrict starts, global uint *restrict order)
{
    EACH_OWN (query, query_count)
        order[starts[entries[query].x] + entries[query].y] = query;
}
