/* The planes that split a tree's upper levels. */
#ifndef KERNELS_PLANES_H
#define KERNELS_PLANES_H

#include "real.h"

/* The subtree that a query comes to, that many planes down. */
INLINE uint subtree_of(global const real *place, global const real2 *planes, uint levels)
{
    uint plane = 1;
    for (uint level = 0; level < levels; level++)
        plane = 2 * plane + (place[(uint)planes[plane].y] >= planes[plane].x);
    return plane - (1U << levels);
}

#endif
