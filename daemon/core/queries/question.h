/* A search, as the kinds of question see it. search.c takes it to the device and back as often as
 * it needs; its question says what each trip is for, and makes a reply of what comes back. */
#ifndef DAEMON_CORE_QUERIES_QUESTION_H
#define DAEMON_CORE_QUERIES_QUESTION_H

#include "daemon/core/queries/form.h"
#include "daemon/core/queries/queries.h"
#include "daemon/server/protobuf/fields.h"
#include "daemon/server/session.h"

/* Each question's own struct starts with this. */
struct search {
    struct task task;
    const struct query_handler *question;
    struct loop_context *context;
    struct index_ref *index_ref;
    struct work_item item;
    struct compile_waiter waiter;
    struct queries queries;
    struct form form;
    uint32_t answered; /* of its queries; a trip starts with the next */
    void *extra;       /* the question's, if it needs memory; freed with the search */
    /* Made and freed on the loop, because malloc is slow with another thread's memory. A trip that
     * makes no reply leaves it empty. */
    struct frame *piece;
};

struct query_handler {
    size_t size;
    /* On the loop: takes what it needs of the request, and adds to the task's cost and work. */
    bool (*start)(struct search *search, const Knnd__Request *request, struct error *error);
    /* On the loop: sets the next trip's item, and returns the most bytes of arrays in its reply.
     */
    size_t (*plan)(struct search *search);
    /* On a worker: writes whatever the slice needs besides its coordinates. If the device then
     * fails, the trip may be planned and filled again. */
    void (*fill)(struct search *search, struct batch *batch);
    /* On a worker: takes the slice's results, which it may rearrange, and moves `answered` on. */
    void (*answer)(struct search *search, struct batch *batch, struct scratch *scratch);
    /* On the loop: the reply to a search without queries, if it can be one. */
    void (*answer_none)(struct search *search);
    /* Frees what it has besides `extra`, whether or not it started. It may be NULL. */
    void (*clear)(struct search *search);
};

extern const struct query_handler nearest_question, radius_question, pairs_question,
    histogram_question, match_question;

/* Frees one that is not a task, or no longer. */
void search_discard(struct search *search);

/* Allocates `extra`, and counts it in the cost. */
bool search_allocate(struct search *search, size_t size, struct error *error);

/* Sets the ask's reach to about that distance. A tour has no use for it, but the batcher learns the
 * pace of each reach. */
void search_set_pace_key(struct search *search, double reach);

/* Replies with a piece that starts at the next query, and moves `answered` on. */
void search_reply(struct search *search, struct piece piece, struct scratch *scratch);

/* An `answer_none` for those that reply so. */
void search_reply_empty(struct search *search);

/* Replies with another body than Neighbours, once `answered` has been moved on. */
void search_pack(struct search *search, Knnd__Reply__BodyCase which, void *body);

static inline bool search_has_more(const struct search *search)
{
    return search->answered < search->queries.count;
}

/* The slice's results, as a piece that lacks its rows. */
static inline struct piece search_results(const struct search *search, const struct batch *batch)
{
    size_t first = search->item.slice.first_result;
    return (struct piece){
        .ids = batch->ids + first,
        .keys = (char *)batch->keys + first * scalar_size(search->form.converter.type),
    };
}

static inline bool check_k(uint32_t k, struct error *error)
{
    if (k == 0)
        return FAIL(error, ERROR_INVALID, "k must be at least 1");
    return k <= MAX_K || FAIL(error, ERROR_LIMIT, "k is %u, above the limit of %u", k, MAX_K);
}

/* Whether the value can be a distance. If not, the error calls it `what`. */
static inline bool check_distance(double value, const char *what, struct error *error)
{
    return value >= 0 || FAIL(error, ERROR_INVALID, "%s must be 0 or more, not %g", what, value);
}

#endif
