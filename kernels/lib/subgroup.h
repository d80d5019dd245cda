/* Subgroup operations: 32 lanes that work as one. All 32 must reach each call together.
 *
 * With the define PTX, a subgroup is a warp of an NVIDIA GPU of compute capability 8.0 or later.
 * Otherwise it is a whole work-group, whose lanes talk through local memory in plain OpenCL C 1.2.
 * A kernel starts with SUBGROUP_BEGIN(name), and passes that name to each call.
 *
 * Defines: PTX and GROUP. */
#ifndef KERNELS_LIB_SUBGROUP_H
#define KERNELS_LIB_SUBGROUP_H

#include "kernels/layout.h"
#include "kernels/lib/real.h"

#define SUBGROUPS (GROUP / TILE) /* in a work-group */

typedef struct {
    uint lane;
    local uint *scratch;
} subgroup;

#if PTX

#define BACKEND BACKEND_PTX
#define SUBGROUP_BEGIN(name) const subgroup name = {lane_number(), 0}

/* The lane number is read from its register: if the compiler knows that it is below 32, it chooses
 * slower addressing. */
INLINE uint lane_number(void)
{
    uint lane;
    __asm__("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

INLINE uint subgroup_min(subgroup sg, uint value)
{
    uint least;
    __asm__ volatile("redux.sync.min.u32 %0, %1, -1;" : "=r"(least) : "r"(value));
    return least;
}

/* The value with this lane's number for its low five bits. */
INLINE uint with_lane_number(subgroup sg, uint value)
{
    uint tagged;
    __asm__("lop3.b32 %0, %1, %2, 31, 0xd8;" : "=r"(tagged) : "r"(value), "r"(sg.lane));
    return tagged;
}

INLINE uint subgroup_or(subgroup sg, uint value)
{
    uint all;
    __asm__ volatile("redux.sync.or.b32 %0, %1, -1;" : "=r"(all) : "r"(value));
    return all;
}

INLINE uint subgroup_sum(subgroup sg, uint value)
{
    uint sum;
    __asm__ volatile("redux.sync.add.u32 %0, %1, -1;" : "=r"(sum) : "r"(value));
    return sum;
}

/* Returns a bit for each lane in which the condition holds. */
INLINE uint subgroup_ballot(subgroup sg, bool holds)
{
    uint votes;
    __asm__ volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; }"
                     : "=r"(votes)
                     : "r"((uint)holds));
    return votes;
}

/* Orders the lanes' reads and writes of local memory. */
INLINE void subgroup_barrier(subgroup sg)
{
    __asm__ volatile("bar.warp.sync -1;" : : : "memory");
}

/* The value of the lane that the low five bits of `source` name. */
INLINE uint subgroup_shuffle(subgroup sg, uint value, uint source)
{
    uint theirs;
    __asm__ volatile("shfl.sync.idx.b32 %0, %1, %2, 31, -1;"
                     : "=r"(theirs)
                     : "r"(value), "r"(source));
    return theirs;
}

/* The value of the lane before this one; lane 0 gets its own. */
INLINE uint subgroup_shuffle_up(subgroup sg, uint value)
{
    uint theirs;
    __asm__ volatile("shfl.sync.up.b32 %0, %1, 1, 0, -1;" : "=r"(theirs) : "r"(value));
    return theirs;
}

/* The value of the lane whose number differs from this one's in the bits of `mask`. */
INLINE uint subgroup_shuffle_xor(subgroup sg, uint value, uint mask)
{
    uint theirs;
    __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;"
                     : "=r"(theirs)
                     : "r"(value), "r"(mask));
    return theirs;
}

/* Lane i gets the i-th smallest value, by a bitonic network. */
INLINE uint subgroup_sort(subgroup sg, uint value)
{
#pragma unroll
    for (uint run = 1; run < TILE; run *= 2) {
#pragma unroll
        for (uint step = run; step > 0; step /= 2) {
            uint theirs = subgroup_shuffle_xor(sg, value, step == run ? 2 * run - 1 : step);
            value = sg.lane & step ? max(value, theirs) : min(value, theirs);
        }
    }
    return value;
}

/* The subgroup's number within its work-group. Going through a reduction shows the compiler that
 * all lanes agree on it, and on each branch that follows from it, so it need not guard against
 * divergence. */
INLINE uint subgroup_in_group(void)
{
    return subgroup_min((subgroup){0, 0}, (uint)get_local_id(0) / TILE);
}

#else

#define BACKEND BACKEND_PORTABLE
#define SUBGROUP_BEGIN(name)       \
    local uint name##_words[TILE]; \
    const subgroup name = {(uint)get_local_id(0), name##_words}

INLINE void subgroup_barrier(subgroup sg)
{
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE uint with_lane_number(subgroup sg, uint value)
{
    return bitselect(value, sg.lane, TILE - 1);
}

INLINE void publish(subgroup sg, uint value)
{
    subgroup_barrier(sg); /* everyone has read the last round */
    sg.scratch[sg.lane] = value;
    subgroup_barrier(sg);
}

INLINE uint subgroup_or(subgroup sg, uint value)
{
    publish(sg, value);
    uint8 eight = vload8(0, sg.scratch) | vload8(1, sg.scratch) | vload8(2, sg.scratch) |
                  vload8(3, sg.scratch);
    uint4 four = eight.lo | eight.hi;
    return four.x | four.y | four.z | four.w;
}

INLINE uint subgroup_sum(subgroup sg, uint value)
{
    publish(sg, value);
    uint8 eight = vload8(0, sg.scratch) + vload8(1, sg.scratch) + vload8(2, sg.scratch) +
                  vload8(3, sg.scratch);
    uint4 four = eight.lo + eight.hi;
    return four.x + four.y + four.z + four.w;
}

INLINE uint subgroup_ballot(subgroup sg, bool holds)
{
    return subgroup_or(sg, (uint)holds << sg.lane);
}

INLINE uint subgroup_min(subgroup sg, uint value)
{
    publish(sg, value);
    uint8 eight = min(min(vload8(0, sg.scratch), vload8(1, sg.scratch)),
                      min(vload8(2, sg.scratch), vload8(3, sg.scratch)));
    uint4 four = min(eight.lo, eight.hi);
    return min(min(four.x, four.y), min(four.z, four.w));
}

INLINE uint subgroup_shuffle(subgroup sg, uint value, uint source)
{
    publish(sg, value);
    return sg.scratch[source % TILE];
}

INLINE uint subgroup_shuffle_up(subgroup sg, uint value)
{
    return subgroup_shuffle(sg, value, max(sg.lane, 1U) - 1);
}

INLINE uint subgroup_shuffle_xor(subgroup sg, uint value, uint mask)
{
    return subgroup_shuffle(sg, value, sg.lane ^ mask);
}

INLINE uint subgroup_sort(subgroup sg, uint value)
{
    publish(sg, value);
    uint rank = 0;
    for (uint other = 0; other < TILE; other++)
        rank += sg.scratch[other] < value || (sg.scratch[other] == value && other < sg.lane);
    subgroup_barrier(sg);
    sg.scratch[rank] = value;
    subgroup_barrier(sg);
    return sg.scratch[sg.lane];
}

INLINE uint subgroup_in_group(void)
{
    return 0;
}

#endif

/* The subgroup's number within the launch. */
INLINE uint subgroup_number(void)
{
    return (uint)get_group_id(0) * SUBGROUPS + subgroup_in_group();
}

INLINE bool subgroup_all(subgroup sg, bool holds)
{
    return subgroup_ballot(sg, !holds) == 0;
}

INLINE bool lane_is_in(subgroup sg, uint votes)
{
    return (votes >> sg.lane & 1) != 0;
}

#endif
