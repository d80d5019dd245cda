/* What the batcher has learnt from an index's earlier batches: how many queries fill one, and what
 * one costs on each device. Both are small hash tables by workload, and zeroed they know nothing.
 */
#ifndef DAEMON_CORE_SCHEDULER_ESTIMATES_H
#define DAEMON_CORE_SCHEDULER_ESTIMATES_H

#include "daemon/engine/engine.h"

/* Quick queries say nothing of those with another op, k or distance, so each is a workload of its
 * own. So are short batches, which are more overhead. */
uint32_t workload_key(const struct op *op, const struct query_group *group, bool is_short);

/* ---- Batch sizes. Any thread may use these. ---- */

#define BATCH_SIZE_ENTRIES 64

/* How many queries one device answers in a batch's time. */
struct batch_sizes {
    _Atomic uint64_t entries[BATCH_SIZE_ENTRIES]; /* the workload, above its size */
};

/* Returns 0 if the size is not known. */
uint32_t batch_size_get(struct batch_sizes *sizes, uint32_t workload);
void batch_size_set(struct batch_sizes *sizes, uint32_t workload, uint32_t queries);

/* ---- Load balancing. The caller does the locking. ---- */

#define COST_ENTRIES 16

struct device_costs {
    struct device_cost {
        uint32_t workload;
        float cost;
        uint64_t expiry;
    } entries[MAX_DEVICES][COST_ENTRIES];
};

/* `cost` is in any unit that is the same within a workload. The batch took `elapsed`, until `now`.
 */
void device_costs_record(struct device_costs *costs, unsigned device, uint32_t workload,
                         double cost, uint64_t elapsed, uint64_t now);

/* Picks the candidate that should finish a batch first, behind the `loads` that it has in hand. So
 * equal devices share the work, and one that is more than about four times slower than another
 * stands by. There must be a candidate. */
unsigned choose_device(const struct engine *engine, const struct device_costs *costs,
                       uint32_t workload, device_set candidates, const unsigned loads[MAX_DEVICES],
                       uint64_t now);

#endif
