/* Operations across 32 lanes that work as one. All 32 must reach each call together.
 *
 * With the define PTX, the lanes are a warp of an NVIDIA GPU of compute capability 8.0 or later.
 * Otherwise they are a whole work-group, and talk through local memory in plain OpenCL C 1.2.
 * A kernel starts with LANES_BEGIN(name), and passes that name to each call. */
#ifndef KERNELS_LANES_H
#define KERNELS_LANES_H

#include "layout.h"

#define LANE_OPERATION static inline __attribute__((always_inline))

typedef struct {
    uint lane;
    local uint *board;
} lanes;

#if PTX

#define LANES_WALK WALK_PTX
#define LANES_BEGIN(name) const lanes name = {(uint)get_local_id(0) % TILE, 0}

LANE_OPERATION uint lanes_min(lanes team, uint value)
{
    uint least;
    __asm__ volatile("redux.sync.min.u32 %0, %1, -1;" : "=r"(least) : "r"(value));
    return least;
}

/* The value of the lane that the low five bits of `source` name. */
LANE_OPERATION uint lanes_from(lanes team, uint value, uint source)
{
    uint theirs;
    __asm__ volatile("shfl.sync.idx.b32 %0, %1, %2, 31, -1;"
                     : "=r"(theirs)
                     : "r"(value), "r"(source));
    return theirs;
}

/* The value of the lane before this one; lane 0 gets its own. */
LANE_OPERATION uint lanes_previous(lanes team, uint value)
{
    uint theirs;
    __asm__ volatile("shfl.sync.up.b32 %0, %1, 1, 0, -1;" : "=r"(theirs) : "r"(value));
    return theirs;
}

/* The value of the lane whose number differs from this one's in the bits of `mask`. */
LANE_OPERATION uint lanes_across(lanes team, uint value, uint mask)
{
    uint theirs;
    __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;"
                     : "=r"(theirs)
                     : "r"(value), "r"(mask));
    return theirs;
}

#else

#define LANES_WALK WALK_PORTABLE
#define LANES_BEGIN(name)          \
    local uint name##_board[TILE]; \
    const lanes name = {(uint)get_local_id(0), name##_board}

LANE_OPERATION void lanes_post(lanes team, uint value)
{
    barrier(CLK_LOCAL_MEM_FENCE); /* everyone has read the last round */
    team.board[team.lane] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
}

LANE_OPERATION uint lanes_min(lanes team, uint value)
{
    lanes_post(team, value);
    uint8 eight = min(min(vload8(0, team.board), vload8(1, team.board)),
                      min(vload8(2, team.board), vload8(3, team.board)));
    uint4 four = min(eight.lo, eight.hi);
    return min(min(four.x, four.y), min(four.z, four.w));
}

LANE_OPERATION uint lanes_from(lanes team, uint value, uint source)
{
    lanes_post(team, value);
    return team.board[source % TILE];
}

LANE_OPERATION uint lanes_previous(lanes team, uint value)
{
    return lanes_from(team, value, max(team.lane, 1U) - 1);
}

LANE_OPERATION uint lanes_across(lanes team, uint value, uint mask)
{
    return lanes_from(team, value, team.lane ^ mask);
}

#endif

LANE_OPERATION bool lanes_all(lanes team, bool holds)
{
    return lanes_min(team, holds);
}

/* Lane i gets the i-th smallest value, by a bitonic network. */
LANE_OPERATION uint lanes_sort(lanes team, uint value)
{
#pragma unroll
    for (uint run = 1; run < TILE; run *= 2) {
#pragma unroll
        for (uint step = run; step > 0; step /= 2) {
            uint theirs = lanes_across(team, value, step == run ? 2 * run - 1 : step);
            value = team.lane & step ? max(value, theirs) : min(value, theirs);
        }
    }
    return value;
}

#endif
