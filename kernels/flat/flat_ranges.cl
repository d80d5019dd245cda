/* The sinks of counts, lists and pair counts in a flat index: see flat.h. They do as their visitors
 * in kernels/range do, except that they leave out a query's own point. A work-group takes a query.
 *
 * Defines: those of flat.h. */
#include "kernels/flat/flat.h"
#include "kernels/lib/bins.h"

INLINE uint count_own(neighbour_list list, struct key_range range)
{
    uint own = 0;
    EACH_LISTED (at, list)
        own += is_in_range(neighbour_at(list, at), range);
    return own;
}

GROUP_KERNEL flat_count(FLAT_ARGUMENTS)
{
    local uint sums[GROUP];
    const struct key_range range = OWN_QUERY->range;
    uint total = group_sum(sums, count_own(OPEN_LIST, range));
    if (get_local_id(0) == 0)
        ((global uint *)(output + 1))[range.first_result] += total;
}

GROUP_KERNEL flat_list(FLAT_ARGUMENTS, global uint *filled)
{
    local uint sums[GROUP];
    const neighbour_list list = OPEN_LIST;
    const struct key_range range = OWN_QUERY->range;
    uint earlier = filled[OWN_QUERY->row], total;
    uint rank = earlier + group_scan(sums, count_own(list, range), &total);
    EACH_LISTED (at, list) {
        if (earlier + total <= range.results && is_in_range(neighbour_at(list, at), range))
            set_result(SEARCH, range.first_result + rank++, neighbour_at(list, at));
    }
    group_barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0)
        filled[OWN_QUERY->row] = earlier + total;
}

GROUP_KERNEL flat_pairs(FLAT_ARGUMENTS, global const ulong *restrict all_edges, local bits *edges,
                        local uint *bins)
{
    const neighbour_list list = OPEN_LIST;
    const struct key_range range = OWN_QUERY->range;
    const histogram own =
        open_bins(all_edges + range.first_result, edges, bins,
                  (global uint *)(output + 1) + 2 * range.first_result, range.results);
    EACH_LISTED (at, list) {
        neighbour point = neighbour_at(list, at);
        if (is_in_range(point, range) && point.key < own.edges[own.count - 1])
            add_to_bin(own, find_bin(own, point.key, 0, own.count - 1), 1);
    }
    close_bins(own);
}
