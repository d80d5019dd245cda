/* Queries that want a place in a batch, and what they cost there. Whatever depends on their op
 * is here, so that the batcher need not know one from another. */
#ifndef DAEMON_CORE_SCHEDULER_WORK_ITEM_H
#define DAEMON_CORE_SCHEDULER_WORK_ITEM_H

#include "daemon/core/catalogue/catalogue.h"

enum traffic {
    TRAFFIC_SMALL,
    TRAFFIC_BULK,
    TRAFFICS,
};

/* One client's waiting demands, which go in order within each lane. It must outlive them. */
struct line {
    struct lane {
        struct list demands;
        struct list in_batcher;
    } lanes[TRAFFICS];
    bool was_bulk; /* its latest search */
};

struct demand {
    struct line *line;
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
    uint32_t most_in_batch; /* of such queries, if the host works long on their answers; or 0 */
    uint32_t own_pace;      /* in place of its index's, once it has been preempted; or 0 */
    unsigned failures;      /* of its batches, since one succeeded */
    bool resumed; /* the rest of a search that has begun, which goes to the front of its lane */

    /* Set when it is taken: how many of the queries went, and where they are in the batch. */
    struct {
        uint32_t queries;
        uint32_t pace; /* how many such would fill a batch */
        uint32_t first_query, first_result;
        void *coordinates; /* for the taker to fill */
    } slice;
    _Atomic device_set holders; /* set then too: the devices that work on it */
    atomic_bool is_abandoned;   /* nobody wants its answer, though a runner has it */

    struct list link;
    enum traffic traffic;
    bool waiting;
    uint64_t added; /* when it began to wait */
};

void line_init(struct line *line);

/* What the first so many of its queries take in a batch. */
size_t demand_bytes(const struct demand *demand, uint32_t queries);

/* Among how many teams each query is shared out. */
uint32_t demand_teams(const struct demand *demand);

/* The fewest of its queries that are worth a batch, as fewer would take as long. */
uint32_t demand_fewest(const struct demand *demand);

/* How many of that many queries have room in the batch. */
uint32_t demand_fitting(const struct demand *demand, const struct batch *batch, uint32_t queries);

/* Whether its size alone makes it bulk. */
bool demand_is_large(const struct demand *demand);

enum heft {
    HEFT_SMALL,
    HEFT_UNKNOWN, /* it looks small, but only its pace can tell how much it reads */
    HEFT_BULK,
};

enum heft demand_heft(const struct demand *demand);

/* Whether it would be a small part of a batch that holds so many such queries. */
bool demand_is_slight(const struct demand *demand, uint32_t pace);

/* How many results the first so many of its queries have. */
static inline uint64_t demand_results(const struct demand *demand, uint32_t queries)
{
    if (demand->result_starts != NULL)
        return demand->result_starts[queries] - demand->result_starts[0];
    return demand->op->output == OUT_TOTALS ? demand->group.k : (uint64_t)queries * demand->group.k;
}

static inline struct demand *demand_at(struct list *link)
{
    return CONTAINER_OF(link, struct demand, link);
}

#endif
