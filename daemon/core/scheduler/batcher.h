/* The batcher decides whose queries go in which batch, and to which device. It has no thread, lock
 * or clock: see work_queue.h.
 *
 * Clients take turns, and work too large for a batch goes in slices. Small work goes ahead of bulk,
 * and starts a period of low latency, in which bulk batches are short and few. Bulk that could have
 * gone, and was passed over, goes next. Whatever is next waits for the device that choose_device()
 * picks, and meanwhile the work behind it may go to others. Only streaming waits for a batch to
 * fill.
 *
 * Batches are sized by how long earlier ones took, which says nothing sure of the next. So one that
 * overruns while other clients wait for it is preempted, and its work goes on in smaller ones. */
#ifndef DAEMON_CORE_SCHEDULER_BATCHER_H
#define DAEMON_CORE_SCHEDULER_BATCHER_H

#include "daemon/core/catalogue/catalogue.h"

/* One slot is kept for small work, as making a bulk batch's replies takes as long as running it. */
#define BULK_SLOTS (ENGINE_SLOTS - 1)

/* ---- Work items ---- */

enum priority {
    PRIORITY_SMALL,
    PRIORITY_BULK,
    PRIORITIES,
};

/* One client's waiting work items, which go in order within each priority. It must outlive them. */
struct client_queues {
    struct class_queue {
        struct list items;
        struct list in_batcher;
    } queues[PRIORITIES];
    bool was_bulk; /* its latest search was bulk work */
};

void client_queues_init(struct client_queues *client);

/* Queries that want a place in a batch: one step of a search. */
struct work_item {
    struct client_queues *client;
    struct index *index;
    const struct op *op;
    /* For its first query. An op with key ranges reads those instead: `k` is then the results of
     * each query, or the edges of all, and `max_key` only tells one workload from another. */
    struct query_group group;
    /* Unless its queries are points, they are elements of this size: one each, or else as these
     * starts say. Both arrays of starts have the end after the last, and may be NULL. */
    size_t element_size;
    const uint64_t *element_starts;
    const uint64_t *result_starts; /* if the queries' results differ in number */
    uint32_t queries;
    uint32_t max_batch_size; /* if the host works long on the answers; or 0 */
    uint32_t own_batch_size; /* in place of its index's estimate, once it was preempted; or 0 */
    unsigned failures;       /* of its batches, since one succeeded */
    bool resumed;            /* its search has begun, so it goes to the front of its queue */

    /* Set when it is taken: how many of the queries went, and where they are in the batch. */
    struct {
        uint32_t queries;
        uint32_t batch_size; /* how many such would fill a batch */
        uint32_t first_query, first_result;
        void *input; /* where the worker writes them */
    } slice;
    _Atomic device_set devices; /* that work on it, or compile for it */
    atomic_bool is_abandoned;   /* a worker has it, but nobody wants its answer */

    struct list link;
    enum priority priority;
    bool waiting;
    uint64_t added; /* when it began to wait */
};

static inline struct work_item *work_item_at(struct list *link)
{
    return CONTAINER_OF(link, struct work_item, link);
}

/* How many results the item's first so many queries have. */
static inline uint64_t work_item_results(const struct work_item *item, uint32_t queries)
{
    if (item->result_starts != NULL)
        return item->result_starts[queries] - item->result_starts[0];
    return item->op->output == OUT_TOTALS ? item->group.k : (uint64_t)queries * item->group.k;
}

/* ---- Batches ---- */

/* How much work goes in a batch. */
struct batch_limits {
    uint64_t time;            /* about how long it should take, waits for other slots included */
    uint64_t chunk_step_time; /* more for each chunk, between which others get the device */
    uint32_t min_queries;     /* it is cut no shorter, unless so many would overrun */
    bool low_latency;
};

/* The work items that share a batch. Small ones never go with bulk, which they would wait for. */
struct batch_plan {
    unsigned device, slot; /* the worker's */
    struct index *index;   /* which the items keep alive */
    struct list items;
    struct batch *batch; /* NULL if no device can serve the items any longer */
    struct batch_limits limits;
    enum priority priority;
    device_set active;    /* for its run */
    unsigned concurrency; /* the batches on its device as it began, itself included */
    bool streams;

    /* For the worker to set, if the batch succeeds. */
    bool took_one_slice; /* of time */
    uint64_t elapsed;
};

/* What the batcher keeps for one device. */
struct device_queue {
    struct batch_limits full, low_latency;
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
    struct list queues[PRIORITIES]; /* the clients' that have items, next to be served first */
    _Atomic uint64_t low_latency_until;
    uint64_t shared_until;       /* until then, streamed bulk leaves a slot for other bulk */
    unsigned loads[MAX_DEVICES]; /* each device's busy slots */
    struct device_queue devices[MAX_DEVICES];
};

void batcher_init(struct batcher *batcher, const struct device_monitor *monitor, bool coalesce);

void batcher_add(struct batcher *batcher, struct work_item *item, uint64_t now);

/* Returns false if the item was already taken. */
bool batcher_remove(struct work_item *item);

/* The devices on which a free slot should take a batch now. */
device_set batcher_ready_for(struct batcher *batcher, uint64_t now);

/* How much longer a device that was just found ready should let its batch fill; usually 0. */
uint64_t batcher_delay(struct batcher *batcher, unsigned device, uint64_t now);

/* Lays out a batch of items for one index and op, and moves them to `plan`. The plan's device must
 * just have been found ready. */
void batcher_take(struct batcher *batcher, struct batch_plan *plan, uint64_t now);

/* Records that the plan's batch has left the device, whether or not it succeeded. The call may be
 * left out for small work, where there is only one device. */
void batcher_finish(struct batcher *batcher, const struct batch_plan *plan, uint64_t now);

/* Records, after that, that the plan's slot is free, and empties the plan. An empty one is ignored.
 */
void batcher_free_slot(struct batcher *batcher, struct batch_plan *plan);

/* Whether a running batch keeps another client waiting: for its end, or for a slot. */
bool batcher_is_blocking(const struct batcher *batcher, const struct batch_plan *plan,
                         uint64_t now);

/* ---- The plan's worker may call these without the lock ---- */

/* Whether a batch that has taken so long should run in short time slices: if small work is about,
 * or if the batch is costlier than was planned. */
bool batcher_wants_low_latency(const struct batcher *batcher, const struct batch_plan *plan,
                               uint64_t elapsed, uint64_t now);

/* Whether a running batch has taken far longer than any should, and could go in smaller ones or as
 * bulk. The times are as for batcher_learn(). */
bool batcher_has_overrun(const struct batch_plan *plan, uint64_t elapsed, uint32_t chunk_steps);

/* Gives smaller batches to the items of one that was stopped for overrunning. */
void batcher_preempt(const struct batch_plan *plan);

/* Sizes later batches like this one by how long it took: in all, or else in so many chunk steps. */
void batcher_learn(const struct batch_plan *plan, uint64_t elapsed, uint32_t chunk_steps);

#endif
