/* The bins of a radix select. They count down from the last point of its key range: by key, or by
 * id once only one key is left. The last bin also takes whatever comes before it. */
#ifndef KERNELS_SELECT_SELECT_H
#define KERNELS_SELECT_SELECT_H

#include "kernels/layout.h"
#include "kernels/lib/real.h"

#define LAST_BIN (RADIX_BINS - 1)

INLINE bool goes_by_id(neighbour first, neighbour last)
{
    return first.key == last.key;
}

/* How far a point comes before the last. */
INLINE bits steps_between(neighbour point, neighbour last, bool by_id)
{
    return by_id ? last.id - point.id : last.key - point.key;
}

INLINE uint bin_of(neighbour point, neighbour first, neighbour last, uint shift)
{
    return (uint)min(steps_between(point, last, goes_by_id(first, last)) >> shift, (bits)LAST_BIN);
}

#define FIRST_OF(key_range) neighbour_of((bits)(key_range).first_key, (key_range).first_id)
#define LAST_OF(key_range) neighbour_of((bits)(key_range).last_key, (key_range).last_id)

INLINE bits steps_across(struct key_range key_range)
{
    return steps_between(FIRST_OF(key_range), LAST_OF(key_range),
                         goes_by_id(FIRST_OF(key_range), LAST_OF(key_range)));
}

/* The least shift at which the bins cover the range. */
INLINE uint shift_for(struct key_range key_range)
{
    return sub_sat(8 * (uint)sizeof(bits) - (uint)clz(steps_across(key_range)), (uint)RADIX_BITS);
}

/* Cuts the range down to one of its bins. */
INLINE void keep_bin(struct key_range *left, uint bin, uint shift)
{
    bits nearer = (bits)bin << shift, farthest = nearer + ((bits)1 << shift) - 1;
    bool cuts_first = bin < LAST_BIN && farthest < steps_across(*left);
    if (goes_by_id(FIRST_OF(*left), LAST_OF(*left))) {
        left->first_id = cuts_first ? left->last_id - (uint)farthest : left->first_id;
        left->last_id -= (uint)nearer;
        return;
    }
    if (cuts_first) {
        left->first_key = left->last_key - farthest;
        left->first_id = 0;
    }
    if (bin > 0) {
        left->last_key -= nearer;
        left->last_id = NO_ID;
    }
}

#endif
