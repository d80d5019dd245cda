/* Sorts the results that each query has filled, in place, and pads the rest. A work-group takes a
 * query from `first_row` to before `end_row`, if that has from `fewest` to `most` results. It
 * only pads one that has more than `most_sorted`.
 * A query with more points than results keeps none, and the bits of its first key say how many.
 *
 * Defines: F64, and those of workgroup.h. */
#include "kernels/select/sort.h"

GROUP_KERNEL sort_rows(global const struct key_range *restrict key_ranges, uint first_row,
                       uint end_row, global const uint *restrict filled, uint fewest, uint most,
                       uint most_sorted, global struct batch_header *output, uint result_count)
{
    global bits *keys = (global bits *)(output + 1);
    global uint *ids = (global uint *)(keys + result_count);
    for (uint row = first_row + get_group_id(0); row < end_row; row += get_num_groups(0)) {
        uint first = key_ranges[row].first_result, results = key_ranges[row].results;
        if (results < fewest || results > most)
            continue;
        uint kept = filled[row] <= results ? filled[row] : 0;
        for (uint rank = kept + get_local_id(0); rank < results; rank += GROUP)
            ids[first + rank] = NO_ID;
        if (kept == 0 && results > 0 && get_local_id(0) == 0)
            keys[first] = filled[row];
        sort_results(keys + first, ids + first, results <= most_sorted ? kept : 0);
    }
}
