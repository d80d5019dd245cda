/* A Query, Histogram or Match. It makes at least one trip to the device for each piece of its
 * reply, so the pieces come in order, and a reply of any size takes bounded memory. */
#ifndef DAEMON_CORE_QUERIES_SEARCH_H
#define DAEMON_CORE_QUERIES_SEARCH_H

#include "daemon/core/queries/form.h"
#include "daemon/server/session.h"

/* Validates the request, which is not borrowed and may be a view. Returns a task that has yet to
 * depart, or NULL. */
struct task *search_create(struct loop_context *context, struct client_queues *line,
                           const Knnd__Request *request, struct owner_id owner,
                           struct error *error);

/* ---- For the worker that took a search's item ---- */

/* Writes the slice's queries into the batch. */
void search_fill(struct work_item *item, struct batch *batch);

/* Each of these returns the task to post. search_answer() rearranges the slice's results. */
struct task *search_answer(struct work_item *item, struct batch *batch, struct scratch *scratch);
struct task *search_again(struct work_item *item); /* it makes the same trip once more */
struct task *search_fail(struct work_item *item, const struct error *error);

#endif
