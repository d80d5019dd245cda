/* Decides whose searches go in which batch. It has no thread, lock or clock: see feed.h.
 *
 * Only streaming waits for a batch to fill. Clients take turns, and a search too large for a batch
 * goes in slices. Small searches go ahead of bulk ones; for a while after one, bulk slices are
 * short and few. Bulk that could have gone, and was passed over, goes next. Whatever is next waits
 * for the device that dispatch.h chooses, and meanwhile those behind it may go to others.
 *
 * Batches are sized by the pace of earlier ones, which says nothing sure of the next. So one that
 * overruns while other clients wait for it is preempted, and its searches go on in smaller ones. */
#ifndef DAEMON_CORE_SCHEDULER_BATCHER_H
#define DAEMON_CORE_SCHEDULER_BATCHER_H

#include "daemon/core/scheduler/work_item.h"

/* One slot is kept for small searches: making a bulk batch's replies takes as long as its search.
 */
#define BULK_SLOTS (ENGINE_SLOTS - 1)

/* How much of one kind of traffic goes in a batch. */
struct batch_limits {
    uint64_t time; /* about how long it should take, waits for other slots included */
    uint64_t
        chunk_step_time; /* and for each visit to a chunk, between which others get the device */
    uint32_t least; /* it is cut no shorter than this many queries, unless those would overrun */
    bool low_latency;
};

/* The items that share a batch. Small ones never ride with bulk, whose slice they would wait for.
 */
struct batch_plan {
    unsigned device, slot; /* the taker's */
    struct index *index;   /* which they keep alive */
    enum priority priority;
    struct list items;
    struct batch *batch; /* NULL if no device can serve them any longer */
    struct batch_limits limits;
    device_set active; /* for its run */
    bool streams;
    bool took_one_slice;  /* set with `elapsed` */
    unsigned concurrency; /* the batches on its device as it began, itself included */
    uint64_t elapsed;     /* for the taker to set, if it succeeds */
};

/* One device's. */
struct device_queue {
    struct batch_limits full, brief;
    unsigned bulk_slots;
    unsigned bulk_batches; /* of those, the ones that have yet to leave the device */
    unsigned streams;      /* of those, the ones for a streamed index */
    bool bulk_is_owed;
    uint64_t delay_until;               /* 0 if its next bulk batch has not begun to wait */
    struct work_item *next[PRIORITIES]; /* for it to take, as of batcher_ready_for(); or NULL */
};

struct batcher {
    const struct device_monitor *monitor;
    bool coalesce;
    struct list queues[PRIORITIES]; /* those with items, next to be served first */
    _Atomic uint64_t low_latency_until;
    uint64_t shared_until;       /* so long, streamed bulk leaves a slot for other bulk */
    unsigned loads[MAX_DEVICES]; /* each device's busy slots */
    struct device_queue devices[MAX_DEVICES];
};

void batcher_init(struct batcher *batcher, const struct device_monitor *monitor, bool coalesce);

void batcher_add(struct batcher *batcher, struct work_item *item, uint64_t now);

/* Returns false if it was already taken. */
bool batcher_remove(struct work_item *item);

/* The devices on which a free slot should take a batch now. */
device_set batcher_ready_for(struct batcher *batcher, uint64_t now);

/* How much longer a device that was just found ready should let its batch fill; usually 0. */
uint64_t batcher_delay(struct batcher *batcher, unsigned device, uint64_t now);

/* Lays out a batch of items for one index and op, and moves them to `party`. It must just
 * have been found ready for the party's device. */
void batcher_take(struct batcher *batcher, struct batch_plan *plan, uint64_t now);

/* Tells that the party's batch has left the device, whether or not it succeeded. It may be left
 * unsaid if the batcher does not care. */
void batcher_finish(struct batcher *batcher, const struct batch_plan *plan, uint64_t now);

static inline bool batcher_needs_finish(const struct batcher *batcher,
                                        const struct batch_plan *plan)
{
    return plan->priority == PRIORITY_BULK || batcher->monitor->engine->device_count > 1;
}

/* Tells, after that, that its slot is free, and empties the party. An empty one is ignored. */
void batcher_free_slot(struct batcher *batcher, struct batch_plan *plan);

/* Whether a batch that has taken so long should have brief time slices: if small searches are
 * about, or it is costlier than was planned. Any thread may ask. */
bool batcher_wants_low_latency(const struct batcher *batcher, const struct batch_plan *plan,
                               uint64_t elapsed, uint64_t now);

/* Whether a batch under way has taken far longer than any should, and could go in smaller ones or
 * as bulk. The times are as for batcher_learn(). Any thread may ask. */
bool batcher_has_overrun(const struct batch_plan *plan, uint64_t elapsed, uint32_t chunk_steps);

/* Whether it keeps another client waiting: for its end, or for a slot. */
bool batcher_is_blocking(const struct batcher *batcher, const struct batch_plan *plan,
                         uint64_t now);

/* Sees to it that the items of one that was stopped for that get smaller batches. Any thread may.
 */
void batcher_preempt(const struct batch_plan *plan);

/* Sizes the next batches like it by how long it took: in all, or else in so many visits to chunks.
 * Any thread may, at any time. */
void batcher_learn(const struct batch_plan *plan, uint64_t elapsed, uint32_t chunk_steps);

#endif
