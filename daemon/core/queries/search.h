/* A search is a query in progress. It runs in steps: its loop plans a work item, a device worker
 * runs some or all of that in a batch, and the search returns to the loop with a piece of its
 * reply. So the pieces come in order, and a reply of any size takes bounded memory.
 *
 * What a step asks of the device, and what it makes of the answer, is up to the query's handler. */
#ifndef DAEMON_CORE_QUERIES_SEARCH_H
#define DAEMON_CORE_QUERIES_SEARCH_H

#include "daemon/core/core.h"
#include "daemon/core/queries/query.h"

/* ---- For an event loop ---- */

/* What the searches of one loop share. */
struct search_context {
    struct core *core;
    struct list index_refs; /* so that a busy loop takes neither a lock nor an atomic count */
    struct list pending;    /* work items, which go to the work queue together */
};

void search_context_init(struct search_context *context, struct core *core);

/* Hands the pending work items to the work queue, under one lock. */
void search_context_flush(struct search_context *context);

/* Validates the query, of which it borrows only what lies in its region. Returns a task that needs
 * a sink and has yet to be submitted, or NULL. */
struct task *search_create(struct search_context *context, struct client_queues *client,
                           const struct query *query, struct error *error);

/* ---- For handlers, and the device workers that call them ---- */

/* The most bytes of arrays in one piece of a reply, unless a device writes it. */
#define PIECE_BYTES ((size_t)4 << 20)
/* Each worker lends this much to the handlers, for the arrays that a batch does not hold. */
#define SCRATCH_BYTES (3 * PIECE_BYTES)

/* The first member of each handler's own struct. */
struct search {
    struct task task;
    const struct query_handler *handler;
    struct search_context *context;
    struct index_ref *index_ref;
    struct region *region; /* a reference, or NULL */
    struct work_item item;
    struct compile_waiter waiter;
    uint64_t first_row; /* the client's number for the first query */
    uint32_t count;     /* of its queries */
    uint32_t answered;  /* of those; a step starts with the next */
    void *extra;        /* see search_allocate() */
};

/* One kind of query. */
struct query_handler {
    /* The indexes that can answer it. A tree stands for flat ones too. */
    const struct index_kind *kind;
    size_t size; /* of its struct */

    /* On the loop: checks what it can without a search, and sets `room` to the bytes that it wants
     * behind its struct. May be NULL. */
    bool (*check)(const struct index *index, const void *spec, size_t *room, struct error *error);
    /* On the loop: checks and copies the rest of the spec into a zeroed struct. Sets the search's
     * `count` and the task's `work`, and adds to its `cost`. */
    bool (*start)(struct search *search, const void *spec, struct error *error);
    /* On the loop: sets the next step's work item. Returns the most bytes of arrays in its result.
     */
    size_t (*plan)(struct search *search);
    /* On a worker: writes the slice's inputs. If the device then fails, the step may be planned and
     * filled again. */
    void (*fill)(struct search *search, struct batch *batch);
    /* On a worker: fails the search for what the device found in its inputs. May be NULL. */
    bool (*verify)(struct search *search, struct error *error);
    /* On a worker: takes the slice's outputs, which it may rearrange. Moves `answered` on, and may
     * then call search_reply() once. */
    void (*answer)(struct search *search, struct batch *batch, void *scratch);
    /* On the loop: replies to a search that has no queries. May be NULL if none can be so. */
    void (*answer_empty)(struct search *search);
    /* Frees what the struct holds, whether or not start() succeeded. May be NULL. */
    void (*clear)(struct search *search);
};

/* Allocates `extra`, which counts in the task's cost and is freed with the search. */
bool search_allocate(struct search *search, size_t size, struct error *error);

static inline bool search_has_more(const struct search *search)
{
    return search->answered < search->count;
}

/* Writes a result to the sink. It is the last if every query has been answered. */
static inline void search_reply(struct search *search, const void *result)
{
    task_reply(&search->task, result, search_has_more(search));
}

/* Looks up the labels of so many ids, and puts them in `labels`. */
struct bytes search_labels(const struct search *search, const uint32_t *ids, size_t count,
                           int64_t *labels);

bool check_k(uint32_t k, struct error *error);

#endif
