/* Sorts a batch's queries into per-leaf buffers: histogram, scan, scatter.
 *
 * The buffers are segments of one array with a place for every query, so none can overflow. The
 * order within a buffer varies from run to run, and no answer depends on it.
 *
 * Defines: F64; GROUP, the work-group's size; and BINS, how many counters fit in local memory. */
#include "layout.h"
#include "real.h"

#define GROUP_KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void

/* This work-item's part of its group's share of the queries. */
#define EACH_OWN_QUERY(query, count)                                         \
    for (uint share = ((count) + get_num_groups(0) - 1) / get_num_groups(0), \
              query = get_group_id(0) * share + get_local_id(0),             \
              end = min((uint)(get_group_id(0) + 1) * share, count);         \
         query < end; query += GROUP)

/* Every left subtree is a power of two of leaves, so a leaf's number spells the way down to it. */
static uint home_leaf(global const real *query, global const real *split_values,
                      global const uint *split_axes, uint leaves)
{
    uint leaf = 0;
    for (uint bit = 0x80000000U >> clz(leaves); bit > 0; bit >>= 1) {
        uint right = leaf | bit;
        if (right < leaves)
            leaf = query[split_axes[right]] >= split_values[right] ? right : leaf;
    }
    return leaf;
}

/* Gives each query a seat, (leaf, place in that leaf's buffer), and adds up the buffers' sizes,
 * which must start at zero. A group counts on its own, then claims each run of places at once.
 * Leaves beyond its bins are counted straight in `sizes`. */
GROUP_KERNEL histogram(global const real *restrict split_values,
                       global const uint *restrict split_axes, uint leaves, uint dimensions,
                       global const real *restrict queries, uint query_count,
                       global uint2 *restrict seats, global uint *restrict sizes)
{
    local uint bins[BINS];
    uint bins_used = min(leaves, (uint)BINS);
    for (uint bin = get_local_id(0); bin < bins_used; bin += GROUP)
        bins[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    EACH_OWN_QUERY (query, query_count) {
        uint leaf =
            home_leaf(queries + (size_t)query * dimensions, split_values, split_axes, leaves);
        uint place = leaf < BINS ? atomic_inc(&bins[leaf]) : atomic_inc(&sizes[leaf]);
        seats[query] = (uint2)(leaf, place);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint bin = get_local_id(0); bin < bins_used; bin += GROUP) {
        if (bins[bin] > 0)
            bins[bin] = atomic_add(&sizes[bin], bins[bin]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    EACH_OWN_QUERY (query, query_count) {
        uint2 seat = seats[query];
        if (seat.x < BINS)
            seats[query] = (uint2)(seat.x, seat.y + bins[seat.x]);
    }
}

/* Replaces each value by the sum of those before it. One work-group runs it. */
GROUP_KERNEL scan(global uint *values, uint count)
{
    local uint sums[GROUP];
    uint item = get_local_id(0), share = (count + GROUP - 1) / GROUP;
    uint first = min(item * share, count), end = min(first + share, count);

    uint own = 0;
    for (uint i = first; i < end; i++)
        own += values[i];

    uint through_own = own;
    for (uint step = 1; step < GROUP; step *= 2) {
        sums[item] = through_own;
        barrier(CLK_LOCAL_MEM_FENCE);
        through_own += item >= step ? sums[item - step] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    uint sum = through_own - own;
    for (uint i = first; i < end; i++) {
        uint value = values[i];
        values[i] = sum;
        sum += value;
    }
}

GROUP_KERNEL scatter(global const uint2 *restrict seats, uint query_count,
                     global const uint *restrict starts, global uint *restrict order)
{
    EACH_OWN_QUERY (query, query_count)
        order[starts[seats[query].x] + seats[query].y] = query;
}
