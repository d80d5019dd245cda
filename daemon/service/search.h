/* A Query request. It makes one trip to the device for each piece of its reply, so the pieces come
 * in order, and a reply of any size takes bounded memory. */
#ifndef DAEMON_SERVICE_SEARCH_H
#define DAEMON_SERVICE_SEARCH_H

#include "daemon/service/service.h"
#include "daemon/service/task.h"
#include "proto/knnd.pb-c.h"

/* The most bytes of arrays in one piece. */
#define PIECE_BYTES ((size_t)4 << 20)

/* Validates the query, which is not borrowed. Returns a task that has yet to depart, or NULL. */
struct task *search_create(struct service *service, struct line *line, const Knnd__Query *query,
                           struct error *error);

/* ---- For the runner that took a search's demand ---- */

struct search_scratch {
    uint32_t counts[PIECE_BYTES / sizeof(uint32_t)];
    double distances[PIECE_BYTES / sizeof(double)];
};

/* Copies the slice's queries into the batch. */
void search_fill(struct demand *demand);

/* Each of these posts the search home. search_answer() rearranges the slice's results. */
void search_answer(struct demand *demand, struct batch *batch, struct search_scratch *scratch);
void search_fail(struct demand *demand, const struct error *error);

#endif
