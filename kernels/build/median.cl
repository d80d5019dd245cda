/* Finds the median of each segment of a level by a radix select, and where each share's points go.
 *
 * A small segment goes through all the steps in one work-group. A large one is cut into blocks, and
 * each step is a launch. A work-group has a work-item for each bin. */
#include "kernels/build/build.h"

#define FIRST_SHIFT (KEY_BITS - RADIX_BITS)
#define IN_FLIGHT 8 /* keys that a work-item loads before it uses any */

/* The positions of a work-group, which lie in one segment. */
typedef struct {
    global const real *rows;
    global const uint *order;
    global bits *keys;
    global struct split *split;
    uint first, count;
} block;

#define BLOCK_OF(block_bits)                                                                  \
    ((block){rows, order, keys, splits + segment_of(GROUP_NUMBER << (block_bits), size_bits), \
             GROUP_NUMBER << (block_bits),                                                    \
             segment_count(point_count, GROUP_NUMBER << (block_bits), block_bits)})

/* Loads the keys at `at` and each GROUP after it. The first pass gathers any that must be. */
INLINE void load_keys(bits own[IN_FLIGHT], block in, uint at, bool is_first_pass)
{
    uint axis = in.split->axis;
    UNROLL
    for (uint i = 0; i < IN_FLIGHT; i++) {
        uint position = in.first + min(at + i * GROUP, in.count - 1);
        own[i] = MOVES_ROWS || is_first_pass
                     ? key_of(coordinate_at(in.rows, in.order, position, axis))
                     : in.keys[position];
    }
    UNROLL
    for (uint i = 0; i < IN_FLIGHT; i++) {
        if (!MOVES_ROWS && is_first_pass && at + i * GROUP < in.count)
            in.keys[in.first + at + i * GROUP] = own[i];
    }
}

/* ---- The steps ---- */

/* Of the keys that start as the median does, returns how many have this work-item's digit next. */
INLINE uint count_digit(local uint *bins, block in, uint shift)
{
    bits median = (bits)in.split->median;
    bins[get_local_id(0)] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint at = get_local_id(0); at < in.count; at += IN_FLIGHT * GROUP) {
        bits own[IN_FLIGHT];
        load_keys(own, in, at, shift == FIRST_SHIFT);
        UNROLL
        for (uint i = 0; i < IN_FLIGHT; i++) {
            if (at + i * GROUP < in.count && (own[i] ^ median) >> shift < RADIX_BINS)
                atomic_inc(&bins[(own[i] >> shift) % RADIX_BINS]);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return bins[get_local_id(0)];
}

/* Gives the median its next digit. */
INLINE void narrow(local uint *sums, global struct split *split, uint count, uint shift)
{
    uint rank = split->ties, total;
    barrier(CLK_GLOBAL_MEM_FENCE);
    uint below = group_scan(sums, count, &total);
    if (below <= rank && rank - below < count) {
        split->median |= (ulong)get_local_id(0) << shift;
        split->ties = rank - below;
    }
}

/* Counts each share's keys that are below the median, and those that tie with it. */
INLINE void count_shares(local uint *counts, block in, global uint2 *sides)
{
    bits median = (bits)in.split->median;
    uint item = get_local_id(0);
    counts[item] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint at = item; at < in.count; at += IN_FLIGHT * GROUP) {
        bits own[IN_FLIGHT];
        load_keys(own, in, at, false);
        UNROLL
        for (uint i = 0; i < IN_FLIGHT; i++) {
            if (at + i * GROUP < in.count && own[i] <= median)
                atomic_inc(&counts[(at + i * GROUP) / SPLIT_SHARE * 2 + (own[i] == median)]);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item * SPLIT_SHARE < in.count)
        sides[in.first / SPLIT_SHARE + item] = (uint2)(counts[2 * item], counts[2 * item + 1]);
}

/* Replaces each share's counts by those of its segment's earlier shares. */
INLINE void sum_shares(local uint *sums, block segment, global uint2 *sides)
{
    uint shares = (segment.count - 1) / SPLIT_SHARE + 1, each = (shares + GROUP - 1) / GROUP, total;
    uint first = min((uint)get_local_id(0) * each, shares), end = min(first + each, shares);
    sides += segment.first / SPLIT_SHARE;

    uint2 own = 0, sum;
    for (uint share = first; share < end; share++)
        own += sides[share];
    sum.x = group_scan(sums, own.x, &total);
    sum.y = group_scan(sums, own.y, &total);
    for (uint share = first; share < end; share++) {
        own = sides[share];
        sides[share] = sum;
        sum += own;
    }
}

/* ---- Small segments ---- */

GROUP_KERNEL find_medians(BUILD_ARGUMENTS)
{
    local uint words[GROUP];
    const block segment = BLOCK_OF(size_bits);
    for (int shift = FIRST_SHIFT; shift >= 0; shift -= RADIX_BITS) {
        narrow(words, segment.split, count_digit(words, segment, shift), shift);
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
    count_shares(words, segment, sides);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    sum_shares(words, segment, sides);
}

/* ---- Large segments ---- */

GROUP_KERNEL count_digits(BUILD_ARGUMENTS, uint shift)
{
    local uint bins[GROUP];
    const block own = BLOCK_OF(SPLIT_BLOCK_BITS);
    uint count = count_digit(bins, own, shift);
    if (count > 0)
        atomic_add(&own.split->bins[get_local_id(0)], count);
}

GROUP_KERNEL narrow_medians(BUILD_ARGUMENTS, uint shift)
{
    local uint sums[GROUP];
    global struct split *split = splits + GROUP_NUMBER;
    narrow(sums, split, split->bins[get_local_id(0)], shift);
    split->bins[get_local_id(0)] = 0;
}

GROUP_KERNEL count_sides(BUILD_ARGUMENTS)
{
    local uint counts[GROUP];
    count_shares(counts, BLOCK_OF(SPLIT_BLOCK_BITS), sides);
}

GROUP_KERNEL sum_sides(BUILD_ARGUMENTS)
{
    local uint sums[GROUP];
    sum_shares(sums, BLOCK_OF(size_bits), sides);
}
