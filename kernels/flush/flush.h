/* What the kernels of a flush share. It goes in rounds, of five kernels each:
 *
 *   enlist   pairs each unfinished query with the next leaves that its bound reaches
 *   allot    gives each of those leaves a buffer, and cuts the buffers into jobs
 *   seat     puts the pairs into the buffers
 *   filter   meets each leaf with its buffer, and marks the octets that may hold a neighbour
 *   merge    computes those exactly, which tightens the bound for the next round
 *
 * The last needs no list of candidates that could overflow, because every pair has room for all
 * of its marks. If the pairs themselves run out, a query waits a round where it stands. */
#ifndef KERNELS_FLUSH_FLUSH_H
#define KERNELS_FLUSH_FLUSH_H

#include "kernels/lib/search.h"
#include "kernels/lib/workgroup.h"

/* A walk is of `count` turns from the `first`, whose rows are in `order` unless that is null. If a
 * query reaches its limits with boxes still open, it leaves a bookmark and is listed in
 * `unfinished`. */
#define KNN_TRAVERSE_ARGUMENTS                                                   \
    SEARCH_ARGUMENTS, global const uint *restrict order, uint first, uint count, \
        struct walk_limits limits, global uint *restrict unfinished, uint start

/* Whether a query that has used up its share may read on. */
INLINE bool extend(global struct batch_header *header, struct walk_limits limits, uint reads)
{
    return reads < limits.most && atomic_inc(&header->extensions) < limits.extensions;
}

/* A round is of `count` queries from `rows[first]` on. Each claims pairs for up to `quota` leaves,
 * and gets them if they start below the `capacity`; the arrays have room for the one claim that
 * crosses it. Those with more to come are listed from `unfinished[listed]` on. */
#define ROUND_ARGUMENTS SEARCH_ARGUMENTS, global const uint *restrict rows, uint first, uint count

#define KNN_COLLECT_ARGUMENTS                                                       \
    ROUND_ARGUMENTS, uint quota, uint capacity, uint stripes,                       \
        global struct round_counters *counters, global struct pair *restrict pairs, \
        global uint *restrict unfinished, uint listed

/* A seat is (pair, row), and a job (first seat, leaf over its count of seats). A launch takes those
 * jobs from `first_job` to before `end_job` that there are. The last two are null for the exact
 * filter. */
#define FLUSH_FILTER_ARGUMENTS                                                                 \
    SEARCH_ARGUMENTS, global const struct round_counters *restrict counters, uint first_job,   \
        uint end_job, global const uint2 *restrict jobs, global const uint2 *restrict entries, \
        global uint *restrict masks, global const real *restrict leaf_scales,                  \
        global const uint4 *restrict points_f16

/* A query stops once it has read `budget` tiles, and its bookmark keeps the pairs that are left. */
#define KNN_REFINE_ARGUMENTS                                              \
    ROUND_ARGUMENTS, uint budget, global struct round_counters *counters, \
        global const uint *restrict pair_leaves, global uint *restrict masks

typedef struct {
    uint leaf, first_entry, entries;
} job;

INLINE job job_of(uint2 packed)
{
    return (job){packed.y >> JOB_BITS, packed.x, packed.y % (1 << JOB_BITS)};
}

/* The last leaf may be short. */
INLINE uint tiles_in_leaf(search in, uint leaf)
{
    return min(in.tile_count - leaf * TILE, TILE);
}

#define FIRST_TILE 0x80000000U

/* Takes a mark from one of a pair's words, and returns the number of its octet within the tree. */
INLINE uint take_group8(uint *masks, uint leaf, uint quarter)
{
    uint tile = clz(*masks);
    *masks ^= FIRST_TILE >> tile;
    return (leaf * TILE + tile) * QUARTERS + quarter;
}

/* About how many tiles a query has met by the time that it gets this quota. */
#define TILES_BEFORE(quota) ((quota) / QUOTA_GROWTH * TILE)

#define ALL_BOXES 0xffffffffU

INLINE void note_pairs(global struct knn_state *state, uint first, uint count, neighbour bound)
{
    state->bound = bound.key;
    state->first_pair = first;
    state->pairs = count;
}

/* Ends a query's merge, which has got as far as that pair. */
INLINE void note_refined(global struct knn_state *state, global struct round_counters *counters,
                         uint next_pair, global struct trace *trace, uint group8s)
{
    uint refined = min(next_pair - state->first_pair, state->pairs);
    state->first_pair = next_pair;
    state->pairs -= refined;
    if (state->pairs > 0)
        atomic_inc(&counters->unrefined);
    if (trace) {
        trace->leaves += refined;
        trace->group8s += group8s;
    }
}

/* Neighbouring queries want the same leaves, and would queue at one counter for each. So a buffer
 * is counted in `stripes`, a power of two, and work-groups take them in turn. */
INLINE void add_pair(search in, global struct pair *pair, global struct round_counters *counters,
                     uint stripes, uint leaf, uint row)
{
    global uint *sizes = (global uint *)(counters + 1);
    uint leaves = (in.tile_count + TILE - 1) / TILE;
    uint counter = ((uint)get_group_id(0) & (stripes - 1)) * leaves + leaf;
    *pair = (struct pair){leaf, counter, atomic_inc(&sizes[counter]), row};
}

#endif
