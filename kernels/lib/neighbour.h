/* A point as a query sees it, and the order of neighbours: by key, then by id. */
#ifndef KERNELS_LIB_NEIGHBOUR_H
#define KERNELS_LIB_NEIGHBOUR_H

#include "kernels/lib/real.h"

typedef struct __attribute__((aligned(8))) {
    uint id;
    bits key;
} neighbour;

INLINE neighbour neighbour_of(bits key, uint id)
{
    return (neighbour){.key = key, .id = id};
}

INLINE neighbour either(bool first, neighbour a, neighbour b)
{
    return neighbour_of(first ? a.key : b.key, first ? a.id : b.id);
}

INLINE bool before(neighbour a, neighbour b)
{
#if F64
    return (a.key < b.key) | ((a.key == b.key) & (a.id < b.id));
#else
    return as_ulong((uint2)(a.id, a.key)) < as_ulong((uint2)(b.id, b.key));
#endif
}

#endif
