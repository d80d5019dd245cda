/* What k-NN's kernels share between GPUs and CPUs: their arguments, and a query's part in a round
 * of the flush. */
#ifndef KERNELS_KNN_KNN_H
#define KERNELS_KNN_KNN_H

#include "kernels/flush/flush.h"

/* A launch walks `count` queries from position `first`, whose rows are in `order` unless that is
 * null. A query that reaches its limits with boxes still open saves its state, and is listed in
 * `unfinished`. */
#define KNN_TRAVERSE_ARGUMENTS                                                                     \
    SEARCH_ARGUMENTS, global struct knn_state *restrict states, global const uint *restrict order, \
        uint first, uint count, struct walk_limits limits, global uint *restrict unfinished,       \
        uint start

/* A round is of `count` queries from `rows[first]` on. Each claims pairs for up to `quota` leaves,
 * and gets them if they start below the `capacity`. Those with more to come are listed from
 * `unfinished[listed]` on. */
#define KNN_COLLECT_ARGUMENTS                                                                     \
    SEARCH_ARGUMENTS, global struct knn_state *restrict states, global const uint *restrict rows, \
        uint first, uint count, uint quota, uint capacity, uint stripes,                          \
        global struct round_counters *counters, global struct pair *restrict pairs,               \
        global uint *restrict unfinished, uint listed

/* A query stops once it has read `budget` tiles, and its state keeps the pairs that are left. */
#define KNN_REFINE_ARGUMENTS                                                                      \
    SEARCH_ARGUMENTS, global struct knn_state *restrict states, global const uint *restrict rows, \
        uint first, uint count, uint budget, global struct round_counters *counters,              \
        global const uint *restrict pair_leaves, global uint *restrict masks

/* Whether a query that has used up its share may read on. */
INLINE bool extend(global struct batch_header *header, struct walk_limits limits, uint reads)
{
    return reads < limits.most && atomic_inc(&header->extensions) < limits.extensions;
}

/* About how many tiles a query has met by the time that it gets this quota. */
#define TILES_BEFORE(quota) ((quota) / QUOTA_GROWTH * TILE)

INLINE void note_pairs(global struct knn_state *state, uint first, uint count, neighbour bound)
{
    state->bound = bound.key;
    state->first_pair = first;
    state->pairs = count;
}

/* Ends a query's refinement, which has got as far as `next_pair`. */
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
        trace->passed += group8s;
    }
}

/* Takes a bit from one word of a pair's mask. Returns the number of its 8 points' group within the
 * tree. */
INLINE uint take_group8(uint *word, uint leaf, uint quarter)
{
    uint tile = clz(*word);
    *word ^= FIRST_TILE >> tile;
    return (leaf * TILE + tile) * QUARTERS + quarter;
}

#endif
