/* What the kernels that build a tree share. They follow the rule of split.h.
 *
 * Down to the leaves, each level is split in global memory, by a radix select and a stable
 * partition. Segments follow from the layout, so the host reads nothing back. Then a subgroup takes
 * each leaf through the remaining levels in local memory.
 *
 * Defines: those of search.h and workgroup.h; and MOVES_ROWS. With that, short rows move along with
 * their points' numbers, laid out as tiles, so that a segment's keys are read where they lie.
 * Otherwise the rows stay as they were given, and each level gathers its `keys`. */
#ifndef KERNELS_BUILD_BUILD_H
#define KERNELS_BUILD_BUILD_H

#include "kernels/build/split.h"
#include "kernels/lib/search.h"
#include "kernels/lib/workgroup.h"

/* A launch is a part of a step, from work-group `first_group` on. `rows` has AXES columns. `order`
 * has the number of the point at each position, or is null before the first split. A segment of the
 * level in hand has 2 to the power of `size_bits` positions. */
#define BUILD_ARGUMENTS                                                                 \
    uint first_group, uint point_count, global const real *restrict rows,               \
        global const uint *restrict order, uint size_bits, global struct split *splits, \
        global bits *keys, global uint2 *sides

#define GROUP_NUMBER (first_group + (uint)get_group_id(0))
#define ITEM_NUMBER ((size_t)GROUP_NUMBER * GROUP + get_local_id(0))
#define SUBGROUP_NUMBER (GROUP_NUMBER * SUBGROUPS + subgroup_in_group())

#define KEY_BITS (8U * (uint)sizeof(bits))
#define SIGN ((bits)1 << (KEY_BITS - 1))

INLINE uint point_at(global const uint *order, uint position)
{
    return order ? order[position] : position;
}

/* Which of `rows` is that of the point at a position. */
INLINE uint row_at(global const uint *order, uint position)
{
    return MOVES_ROWS ? position : point_at(order, position);
}

/* Where a value is, among rows of that width. */
INLINE size_t value_at(uint row, uint width, uint column)
{
    return MOVES_ROWS ? ((size_t)(row / TILE) * width + column) * TILE + row % TILE
                      : (size_t)row * width + column;
}

INLINE real coordinate_at(global const real *rows, global const uint *order, uint position,
                          uint axis)
{
    return rows[value_at(row_at(order, position), AXES, axis)];
}

INLINE bits key_of(real coordinate)
{
    return ORDINAL(as_bits(coordinate), SIGN);
}

INLINE real coordinate_of(bits key)
{
    return as_real(key >= SIGN ? key - SIGN : SIGN + (SIGN - key));
}

INLINE uint segment_of(uint position, uint size_bits)
{
    return (uint)((ulong)position >> size_bits);
}

/* How many points the segment from `first` has. */
INLINE uint segment_count(uint point_count, uint first, uint size_bits)
{
    return (uint)min((ulong)(point_count - first), 1UL << size_bits);
}

#endif
