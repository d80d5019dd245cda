/* Sorts neighbours in global memory, with a whole work-group. */
#ifndef KERNELS_SELECT_SORT_H
#define KERNELS_SELECT_SORT_H

#include "kernels/lib/real.h"
#include "kernels/lib/workgroup.h"

INLINE void order_pair(global bits *keys, global uint *ids, uint low, uint high)
{
    neighbour a = neighbour_of(keys[low], ids[low]), b = neighbour_of(keys[high], ids[high]);
    bool swapped = before(b, a);
    keys[low] = swapped ? b.key : a.key;
    keys[high] = swapped ? a.key : b.key;
    ids[low] = swapped ? b.id : a.id;
    ids[high] = swapped ? a.id : b.id;
}

/* A bitonic network whose comparisons all point one way, so that it suits any count. */
INLINE void sort_results(global bits *keys, global uint *ids, uint count)
{
    for (uint run = 1; run < count; run *= 2) {
        for (uint step = run; step > 0; step /= 2) {
            for (uint i = get_local_id(0), low; (low = i + (i & -step)) < count; i += GROUP) {
                uint high = low ^ (step == run ? 2 * run - 1 : step);
                if (high < count)
                    order_pair(keys, ids, low, high);
            }
            group_barrier(CLK_GLOBAL_MEM_FENCE);
        }
    }
}

#endif
