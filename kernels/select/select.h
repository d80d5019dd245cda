/* The bins of a sieve. They count down from its last point: by key, or by id once only one key is
 * left. The last bin also takes whatever comes before it. */
#ifndef KERNELS_SELECT_SELECT_H
#define KERNELS_SELECT_SELECT_H

#include "kernels/layout.h"
#include "kernels/lib/neighbour.h"

#define LAST_BIN (CENSUS_BINS - 1)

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

#define FIRST_OF(scope) neighbour_of((bits)(scope).first_key, (scope).first_id)
#define LAST_OF(scope) neighbour_of((bits)(scope).last_key, (scope).last_id)

INLINE bits steps_across(struct scope scope)
{
    return steps_between(FIRST_OF(scope), LAST_OF(scope),
                         goes_by_id(FIRST_OF(scope), LAST_OF(scope)));
}

/* The least at which the bins cover the scope. */
INLINE uint shift_for(struct scope scope)
{
    return sub_sat(8 * (uint)sizeof(bits) - (uint)clz(steps_across(scope)), (uint)CENSUS_BITS);
}

#endif
