/* The host's side of a range traversal, for any visitor: see kernels/range/traversal.h. It splits
 * the queries, launches them in time slices, and flushes where that pays. */
#ifndef DAEMON_ENGINE_OPS_RANGE_H
#define DAEMON_ENGINE_OPS_RANGE_H

#include "daemon/engine/residency/chunk_scan.h"

/* An op's scratch: two lists of stopped work items, which take turns. Each has a state for every
 * query, and enough more for one that is split as far as can be. */
#define SPARE_STATES (1U << MAX_SPLIT_BITS)
#define RANGE_STATES                                                          \
    {                                                                         \
        sizeof(struct range_state), sizeof(struct range_state) * SPARE_STATES \
    }
#define RANGE_SCRATCH              \
    {                              \
        RANGE_STATES, RANGE_STATES \
    }

/* Compiles a source whose op flushes: a plain build, and another if the tree has a filter. */
bool range_compile(const struct compilation *compilation, const struct source *source);

/* The most work items that a query is split into. */
uint32_t range_parallelism(const struct dataset *data);

/* A tile whose points are taken one by one takes this many times as long as one that is counted. */
#define POINTWISE_WEIGHT 4

/* Runs a kernel that starts with RANGE_ARGUMENTS, which this fills in, until it has traversed every
 * query's range. Those are in BUF_KEY_RANGES; or in BUF_SELECTIONS, as the radix selects have left
 * them, and then it never flushes. A read takes `weight` times as long as one of k-NN's. */
bool range_traverse(const struct exec *exec, enum slot_buffer ranges, double weight,
                    struct kernel_call call);

/* Launches such a kernel once, with a work item for each query, for one that reads little. */
bool range_launch_once(const struct exec *exec, struct kernel_call call);

#endif
