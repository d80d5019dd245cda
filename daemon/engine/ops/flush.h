/* The flush: the part of a round that every op shares, and when it pays. An op brings the source of
 * pairs, their queries' bounds, and the sink. kernels/flush/flush.h describes a round. */
#ifndef DAEMON_ENGINE_OPS_FLUSH_H
#define DAEMON_ENGINE_OPS_FLUSH_H

#include "base/list.h"
#include "daemon/engine/exec.h"

/* ---- Preparing a tree ---- */

enum filter flush_choose_filter(const struct device_info *device, const struct tree_shape *shape,
                                const struct strategy *strategy);

/* The sizes of what FILTER_F16 adds to a tree. */
size_t leaf_scales_size(const struct tree_shape *shape);
size_t points_f16_size(const struct tree_shape *shape);

bool flush_compile(const struct compilation *compilation);

/* ---- The cost model, in the units of struct costs ---- */

/* What a batch's queries would read, each, by the tree's statistics. */
struct workload {
    double queries, tiles, leaves;
    double growth; /* over queries for PRUNE_STATS_K neighbours */
};

/* How far a count reaches is unknown, so it is taken for a query of PRUNE_STATS_K neighbours. */
struct workload workload_of(const struct exec *exec);

/* Without the fixed cost of its launches. */
double flush_cost(const struct exec *exec, struct workload workload);

/* In reads of tiles and nodes. A walk always finishes the leaf that it is in. */
#define ONE_LEAF 1U

/* How far k-NN's queries walk before they are left to the flush. That is ONE_LEAF where a flush
 * pays for the typical query. Otherwise it is enough for nearly all, so that only one that would
 * hold up the batch is spread over the device. */
uint32_t walk_budget(const struct exec *exec);

/* The smallest batch that is worth running. Where the tree prunes little, a job's queries share
 * their reading of most leaves. */
uint32_t flush_min_queries(const struct dataset *data);

/* ---- A round ---- */

static inline bool flush_is_possible(const struct exec *exec)
{
    return exec->slot->batch.op->flushes && exec->resident->filter != FILTER_NONE &&
           exec->strategy->flushing != TRISTATE_NEVER;
}

/* How many counters share the size of each leaf's buffer: see add_pair(). */
cl_uint flush_stripes(const struct exec *exec);

/* Clears the counters, ahead of the source's launch. */
bool flush_begin_round(const struct exec *exec);

/* How many of `left` queries a round has room for, if each makes about so many pairs. */
cl_uint flush_round_size(const struct exec *exec, cl_uint left, double pairs_each);

/* A round is sized to leave this much room for queries that want more leaves than the last's. */
#define FLUSH_HEADROOM 1.25

struct flush {
    cl_mem bounds;     /* an array of structs that start with a query's bound */
    size_t bound_size; /* of one of those */
    cl_uint queries;   /* in the round */
    /* Computes the candidates in the masks of up to that many pairs. */
    bool (*sink)(const struct exec *exec, const struct flush *flush, size_t pairs);
};

/* After the source, once the counters are read: sorts the pairs by leaf, filters them, and calls
 * the sink. Without pairs it does nothing. */
bool flush_finish_round(const struct exec *exec, const struct flush *flush);

#endif
