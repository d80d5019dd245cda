/* Chooses the device for a batch: the one that should finish it first, were it to wait its turn
 * there. So equal devices share the work, and one that is more than about four times slower than
 * another stands by. Its owner does the locking. */
#ifndef DAEMON_CORE_SCHEDULER_ESTIMATES_H
#define DAEMON_CORE_SCHEDULER_ESTIMATES_H

#include "daemon/engine/batch.h"
#include "daemon/engine/engine.h"
#include <stdatomic.h>
#include <stdbool.h>

#define COST_ENTRIES 16

/* What an index's batches have lately cost on each device. Zeroed knows nothing. */
struct device_costs {
    struct device_cost {
        uint32_t kind; /* of batch; see pace.h */
        float cost;
        uint64_t expiry;
    } entries[MAX_DEVICES][COST_ENTRIES];
};

/* `cost` is in any unit that is the same for its kind. The batch took `elapsed`, until `now`. */
void device_costs_record(struct device_costs *costs, unsigned device, uint32_t kind, double cost,
                         uint64_t elapsed, uint64_t now);

/* Of candidates, which must not be none, that each have so many batches in hand. */
unsigned choose_device(const struct engine *engine, const struct device_costs *costs, uint32_t kind,
                       device_set candidates, const unsigned loads[MAX_DEVICES], uint64_t now);

/* How many of an index's queries the device answers in one batch's time. That depends on what they
 * ask, so quick queries say nothing of those with another op, k or reach. Any thread may use
 * it. */

#define BATCH_SIZE_ENTRIES 64

/* Zeroed knows nothing. It forgets one kind of ask to make room for another. */
struct batch_sizes {
    _Atomic uint64_t entries[BATCH_SIZE_ENTRIES]; /* a hash of the kind, over its pace */
};

/* Brief batches have paces of their own, being more overhead. */
uint32_t workload_key(const struct op *op, const struct query_group *ask, bool brief);

/* 0 if it is not known. */
uint32_t batch_size_get(struct batch_sizes *batch_sizes, uint32_t kind);
void batch_size_set(struct batch_sizes *batch_sizes, uint32_t kind, uint32_t queries);

#endif
