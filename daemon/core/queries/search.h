/* A Query, Histogram or Match. It makes at least one trip to the device for each piece of its
 * reply, so the pieces come in order, and a reply of any size takes bounded memory. */
#ifndef DAEMON_CORE_QUERIES_SEARCH_H
#define DAEMON_CORE_QUERIES_SEARCH_H

#include "daemon/core/queries/form.h"
#include "daemon/server/session.h"

/* Validates the request, which is not borrowed and may be a view. Returns a task that has yet to
 * depart, or NULL. */
struct task *search_create(struct loop_context *context, struct line *line,
                           const Knnd__Request *request, struct owner_id owner,
                           struct error *error);

/* ---- For the runner that took a search's demand ---- */

/* Writes the slice's queries into the batch. */
void search_fill(struct demand *demand, struct batch *batch);

/* Each of these returns the task to post. search_answer() rearranges the slice's results. */
struct task *search_answer(struct demand *demand, struct batch *batch, struct scratch *scratch);
struct task *search_again(struct demand *demand); /* it makes the same trip once more */
struct task *search_fail(struct demand *demand, const struct error *error);

#endif
