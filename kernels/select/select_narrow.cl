/* One pass of a radix select, which cuts each query's key range down until it holds no more points
 * than the query has results. A histogram of the range comes first. This finds the bin that holds
 * the last result, and keeps only that.
 *
 * A histogram of an endless range would read the whole tree. So the first passes count only a
 * subtree near the query; whatever bounds its nearest points also bounds the tree's.
 *
 * Defines: F64, and those of workgroup.h. */
#include "kernels/lib/workgroup.h"
#include "kernels/select/select.h"

/* The threshold is likely just below the subtree's bound. These bins cover a factor of 256. */
#define LIKELY_SHIFT (REAL_DIGITS - 1 + 3 - RADIX_BITS)

/* The subtree's bound is good enough with at most one in this many points to spare. */
#define TIGHT 8

/* Returns how many more points than it wants the selection still holds. Leaves the counts at
 * zero. */
INLINE uint apply_counts(struct select_state *selection, global uint *radix_counts)
{
    uint wanted = selection->left.results, sum = 0, kept = RADIX_BINS, kept_count = 0;
    for (uint bin = RADIX_BINS; bin-- > 0;) {
        uint count = radix_counts[bin];
        radix_counts[bin] = 0;
        if (sum < wanted && count >= wanted - sum) {
            kept = bin;
            kept_count = count;
            selection->left.results = wanted - sum;
        }
        sum += count;
    }
    if (kept < RADIX_BINS)
        keep_bin(&selection->left, kept, selection->shift);
    selection->shift = shift_for(selection->left);
    return sub_sat(kept_count, selection->left.results);
}

GROUP_KERNEL select_narrow(global struct key_range *restrict key_ranges, uint query_count,
                           global struct select_state *restrict selections,
                           global uint *restrict radix_counts,
                           global struct round_counters *restrict counters)
{
    EACH_OWN (row, query_count) {
        struct select_state selection = selections[row];
        if (selection.left.results == 0)
            continue;
        uint surplus = apply_counts(&selection, radix_counts + row * RADIX_BINS);
        key_ranges[row].last_key = selection.left.last_key;
        key_ranges[row].last_id = selection.left.last_id;

        if (selection.subtree_mask != 0 && surplus <= key_ranges[row].results / TIGHT) {
            /* The selection starts again, on the whole tree. */
            uint shift = min(shift_for(key_ranges[row]), (uint)LIKELY_SHIFT);
            selection = (struct select_state){.left = key_ranges[row], .shift = shift};
        } else if (surplus == 0) {
            selection.left.results = 0;
        }
        if (selection.left.results > 0)
            atomic_inc(&counters->unfinished);
        selections[row] = selection;
    }
}
