/* A Query request. It makes one trip to the device for each piece of its reply, so the pieces come
 * in order, and a reply of any size takes bounded memory. */
#ifndef DAEMON_SERVICE_SEARCH_H
#define DAEMON_SERVICE_SEARCH_H

#include "daemon/service/desk.h"
#include "proto/knnd.pb-c.h"

/* The most bytes of arrays in one piece. */
#define PIECE_BYTES ((size_t)4 << 20)

/* Validates the query, which is not borrowed and may be a view. Returns a task that has yet to
 * depart, or NULL. */
struct task *search_create(struct desk *desk, struct line *line, const Knnd__Query *query,
                           struct error *error);

/* ---- For the runner that took a search's demand ---- */

struct search_scratch {
    uint32_t counts[PIECE_BYTES / sizeof(uint32_t)];
};

/* Copies the slice's queries into the batch. */
void search_fill(struct demand *demand);

/* Each of these returns the task to post. search_answer() rearranges the slice's results. */
struct task *search_answer(struct demand *demand, struct batch *batch,
                           struct search_scratch *scratch);
struct task *search_fail(struct demand *demand, const struct error *error);

#endif
