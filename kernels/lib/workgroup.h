/* Work-groups of a fixed size: loops over an array, barriers, local atomics and sums.
 *
 * Defines: GROUP, the work-group's size. */
#ifndef KERNELS_LIB_WORKGROUP_H
#define KERNELS_LIB_WORKGROUP_H

#define GROUP_KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void

/* Loops over this work-item's part of its group's share of `count` elements. */
#define EACH_OWN(element, count)                                             \
    for (uint share = ((count) + get_num_groups(0) - 1) / get_num_groups(0), \
              element = get_group_id(0) * share + get_local_id(0),           \
              end = min((uint)(get_group_id(0) + 1) * share, count);         \
         element < end; element += GROUP)

/* A group of one work-item needs neither barriers nor atomics. It must not have barriers: PoCL 7.1
 * miscompiles loops that branch around them. */
#if GROUP > 1
#define group_barrier barrier
#define local_add atomic_add
#define local_inc atomic_inc
#else
#define group_barrier(fences)
#define local_inc(counter) local_add(counter, 1)
static inline uint local_add(local uint *counter, uint amount)
{
    uint old = *counter;
    *counter = old + amount;
    return old;
}
#endif

/* An exclusive prefix sum over the whole work-group. `sums` has a word for each work-item. */
static inline __attribute__((always_inline)) uint group_scan(local uint *sums, uint own,
                                                             uint *total)
{
    uint item = get_local_id(0), through_own = own;
    for (uint step = 1; step < GROUP; step *= 2) {
        sums[item] = through_own;
        group_barrier(CLK_LOCAL_MEM_FENCE);
        through_own += item >= step ? sums[item - step] : 0;
        group_barrier(CLK_LOCAL_MEM_FENCE);
    }
    sums[item] = through_own;
    group_barrier(CLK_LOCAL_MEM_FENCE);
    *total = sums[GROUP - 1];
    group_barrier(CLK_LOCAL_MEM_FENCE);
    return through_own - own;
}

/* The sum of all work-items' values, or else the greatest. */
static inline __attribute__((always_inline)) uint group_reduce(local uint *values, uint own,
                                                               bool is_sum)
{
    values[get_local_id(0)] = own;
    group_barrier(CLK_LOCAL_MEM_FENCE);
    uint all = 0;
    for (uint item = 0; item < GROUP; item++)
        all = is_sum ? all + values[item] : max(all, values[item]);
    group_barrier(CLK_LOCAL_MEM_FENCE);
    return all;
}

#define group_sum(values, own) group_reduce(values, own, true)
#define group_max(values, own) group_reduce(values, own, false)

#endif
