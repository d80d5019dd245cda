/* Operations across 32 lanes that work as one. All 32 must reach each call together.
 *
 * With the define PTX, the lanes are a warp of an NVIDIA GPU of compute capability 8.0 or later.
 * Otherwise they are a whole work-group, and talk through local memory in plain OpenCL C 1.2.
 * A kernel starts with LANES_BEGIN(name), and passes that name to each call. GROUP is the size of
 * its work-groups. */
#ifndef KERNELS_LIB_SUBGROUP_H
#define KERNELS_LIB_SUBGROUP_H

#include "kernels/layout.h"
#include "kernels/lib/real.h"

#define TEAMS (GROUP / TILE) /* in a work-group */

typedef struct {
    uint lane;
    local uint *board;
} lanes;

#if PTX

#define LANES_WALK BACKEND_PTX
#define LANES_BEGIN(name) const lanes name = {lane_number(), 0}

/* From its register: knowing that it is below 32 leads the compiler to slower addressing. */
INLINE uint lane_number(void)
{
    uint lane;
    __asm__("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

INLINE uint lanes_min(lanes team, uint value)
{
    uint least;
    __asm__ volatile("redux.sync.min.u32 %0, %1, -1;" : "=r"(least) : "r"(value));
    return least;
}

/* The value with this lane's number for its low five bits. */
INLINE uint lanes_tag(lanes team, uint value)
{
    uint tagged;
    __asm__("lop3.b32 %0, %1, %2, 31, 0xd8;" : "=r"(tagged) : "r"(value), "r"(team.lane));
    return tagged;
}

INLINE uint lanes_or(lanes team, uint value)
{
    uint all;
    __asm__ volatile("redux.sync.or.b32 %0, %1, -1;" : "=r"(all) : "r"(value));
    return all;
}

/* A bit for each lane in which it holds. */
INLINE uint lanes_vote(lanes team, bool holds)
{
    uint votes;
    __asm__ volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; }"
                     : "=r"(votes)
                     : "r"((uint)holds));
    return votes;
}

/* Orders the lanes' reads and writes of local memory. */
INLINE void lanes_meet(lanes team)
{
    __asm__ volatile("bar.warp.sync -1;" : : : "memory");
}

/* The value of the lane that the low five bits of `source` name. */
INLINE uint lanes_from(lanes team, uint value, uint source)
{
    uint theirs;
    __asm__ volatile("shfl.sync.idx.b32 %0, %1, %2, 31, -1;"
                     : "=r"(theirs)
                     : "r"(value), "r"(source));
    return theirs;
}

/* The value of the lane before this one; lane 0 gets its own. */
INLINE uint lanes_previous(lanes team, uint value)
{
    uint theirs;
    __asm__ volatile("shfl.sync.up.b32 %0, %1, 1, 0, -1;" : "=r"(theirs) : "r"(value));
    return theirs;
}

/* The value of the lane whose number differs from this one's in the bits of `mask`. */
INLINE uint lanes_across(lanes team, uint value, uint mask)
{
    uint theirs;
    __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;"
                     : "=r"(theirs)
                     : "r"(value), "r"(mask));
    return theirs;
}

/* Lane i gets the i-th smallest value, by a bitonic network. */
INLINE uint lanes_sort(lanes team, uint value)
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

/* This team's number within its work-group. Going through a reduction shows the compiler that all
 * lanes agree on it, and on each branch that follows from it, so it need not guard against their
 * parting. */
INLINE uint team_in_group(void)
{
    return lanes_min((lanes){0, 0}, (uint)get_local_id(0) / TILE);
}

#else

#define LANES_WALK BACKEND_PORTABLE
#define LANES_BEGIN(name)          \
    local uint name##_board[TILE]; \
    const lanes name = {(uint)get_local_id(0), name##_board}

INLINE void lanes_meet(lanes team)
{
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE uint lanes_tag(lanes team, uint value)
{
    return bitselect(value, team.lane, TILE - 1);
}

INLINE void lanes_post(lanes team, uint value)
{
    lanes_meet(team); /* everyone has read the last round */
    team.board[team.lane] = value;
    lanes_meet(team);
}

INLINE uint lanes_or(lanes team, uint value)
{
    lanes_post(team, value);
    uint8 eight = vload8(0, team.board) | vload8(1, team.board) | vload8(2, team.board) |
                  vload8(3, team.board);
    uint4 four = eight.lo | eight.hi;
    return four.x | four.y | four.z | four.w;
}

INLINE uint lanes_vote(lanes team, bool holds)
{
    return lanes_or(team, (uint)holds << team.lane);
}

INLINE uint lanes_min(lanes team, uint value)
{
    lanes_post(team, value);
    uint8 eight = min(min(vload8(0, team.board), vload8(1, team.board)),
                      min(vload8(2, team.board), vload8(3, team.board)));
    uint4 four = min(eight.lo, eight.hi);
    return min(min(four.x, four.y), min(four.z, four.w));
}

INLINE uint lanes_from(lanes team, uint value, uint source)
{
    lanes_post(team, value);
    return team.board[source % TILE];
}

INLINE uint lanes_previous(lanes team, uint value)
{
    return lanes_from(team, value, max(team.lane, 1U) - 1);
}

INLINE uint lanes_across(lanes team, uint value, uint mask)
{
    return lanes_from(team, value, team.lane ^ mask);
}

INLINE uint lanes_sort(lanes team, uint value)
{
    lanes_post(team, value);
    uint rank = 0;
    for (uint other = 0; other < TILE; other++)
        rank += team.board[other] < value || (team.board[other] == value && other < team.lane);
    lanes_meet(team);
    team.board[rank] = value;
    lanes_meet(team);
    return team.board[team.lane];
}

INLINE uint team_in_group(void)
{
    return 0;
}

#endif

/* Within the launch. */
INLINE uint team_number(void)
{
    return (uint)get_group_id(0) * TEAMS + team_in_group();
}

INLINE bool lanes_all(lanes team, bool holds)
{
    return lanes_vote(team, !holds) == 0;
}

INLINE bool lanes_own_bit(lanes team, uint votes)
{
    return (votes >> team.lane & 1) != 0;
}

/* How many of the votes came from lanes before this one. */
INLINE uint lanes_before(lanes team, uint votes)
{
    return popcount(votes & ((1U << team.lane) - 1));
}

#endif
