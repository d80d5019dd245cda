/* Queries that want a place in a batch, and what they cost there. Whatever depends on their op
 * is here, so that the batcher need not know one from another. */
#ifndef DAEMON_CORE_SCHEDULER_WORK_ITEM_H
#define DAEMON_CORE_SCHEDULER_WORK_ITEM_H

#include "daemon/core/catalogue/catalogue.h"

enum priority {
    PRIORITY_SMALL,
    PRIORITY_BULK,
    PRIORITIES,
};

/* One client's waiting items, which go in order within each lane. It must outlive them. */
struct client_queues {
    struct class_queue {
        struct list items;
        struct list in_batcher;
    } queues[PRIORITIES];
    bool was_bulk; /* its latest search */
};

struct work_item {
    struct client_queues *client;
    struct index *index;
    const struct op *op;
    /* For the first of them. A tour takes its scopes in place of this: its k is then the results of
     * each query, or the edges of all, and its reach only tells one pace from another. */
    struct query_group group;
    /* Unless its queries are points, they are elements of this size: one each, or else as these
     * starts say. Both arrays of starts have the end after the last, and may be NULL. */
    size_t element_size;
    const uint64_t *element_starts;
    const uint64_t *result_starts; /* if the queries' results differ in number */
    uint32_t queries;
    uint32_t max_batch_size; /* of such queries, if the host works long on their answers; or 0 */
    uint32_t own_batch_size; /* in place of its index's, once it has been preempted; or 0 */
    unsigned failures;       /* of its batches, since one succeeded */
    bool resumed; /* the rest of a search that has begun, which goes to the front of its lane */

    /* Set when it is taken: how many of the queries went, and where they are in the batch. */
    struct {
        uint32_t queries;
        uint32_t batch_size; /* how many such would fill a batch */
        uint32_t first_query, first_result;
        void *coordinates; /* for the taker to fill */
    } slice;
    _Atomic device_set holders; /* set then too: the devices that work on it */
    atomic_bool is_abandoned;   /* nobody wants its answer, though a worker has it */

    struct list link;
    enum priority priority;
    bool waiting;
    uint64_t added; /* when it began to wait */
};

void client_queues_init(struct client_queues *client);

/* What the first so many of its queries take in a batch. */
size_t work_item_bytes(const struct work_item *item, uint32_t queries);

/* Among how many teams each query is shared out. */
uint32_t work_item_parallelism(const struct work_item *item);

/* The fewest of its queries that are worth a batch, as fewer would take as long. */
uint32_t work_item_min_queries(const struct work_item *item);

/* How many of that many queries have room in the batch. */
uint32_t work_item_fitting(const struct work_item *item, const struct batch *batch,
                           uint32_t queries);

/* Whether its size alone makes it bulk. */
bool work_item_is_large(const struct work_item *item);

enum size_class {
    SIZE_SMALL,
    SIZE_UNKNOWN, /* it looks small, but only its pace can tell how much it reads */
    SIZE_BULK,
};

enum size_class work_item_size_class(const struct work_item *item);

/* Whether it would be a small part of a batch that holds so many such queries. */
bool work_item_is_slight(const struct work_item *item, uint32_t batch_size);

/* How many results the first so many of its queries have. */
static inline uint64_t work_item_results(const struct work_item *item, uint32_t queries)
{
    if (item->result_starts != NULL)
        return item->result_starts[queries] - item->result_starts[0];
    return item->op->output == OUT_TOTALS ? item->group.k : (uint64_t)queries * item->group.k;
}

static inline struct work_item *work_item_at(struct list *link)
{
    return CONTAINER_OF(link, struct work_item, link);
}

#endif
