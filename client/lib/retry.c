/* Retries, with exponential backoff: which calls try again, and when. The whole client pauses,
 * since its calls share one server. */
#include <sys/param.h>

#include "base/random.h"
#include "client/lib/client.h"

#define FIRST_PAUSE (10 * MILLISECOND)
#define MAX_PAUSE (500 * MILLISECOND)

/* The pause is from half of the backoff to all of it, so that clients do not retry in step. */
static uint64_t next_pause(struct retry *retry, uint64_t now)
{
    retry->backoff = MIN(MAX(2 * retry->backoff, FIRST_PAUSE), MAX_PAUSE);
    retry->random ^= now;
    return retry->backoff - random_below(&retry->random, retry->backoff / 2);
}

/* Makes the client pause for the call's next attempt, or else fails the call. */
static bool schedule(knnd_call *call, const struct failure *why)
{
    struct retry *retry = &call->client->retry;
    const struct call_kind *kind = call->kind;
    const char *retry_blocker =
        kind->retry_blocker != NULL ? kind->retry_blocker(call, why->status) : NULL;
    if (retry_blocker != NULL || call->retry_time == 0) {
        call_fail(call, why->status, "%s%s", why->text, retry_blocker != NULL ? retry_blocker : "");
        return false;
    }

    uint64_t now = clock_now();
    if (!call_is_retrying(call))
        call->retry_deadline = now + call->retry_time;
    if (now >= call->retry_deadline) {
        call_fail(call, why->status, "%s; gave up after %g s", why->text,
                  (double)call->retry_time / SECOND);
        return false;
    }
    if (!retry_is_pausing(retry))
        retry->pause_end = now + next_pause(retry, now);
    retry->pause_end = MIN(retry->pause_end, call->retry_deadline);
    retry->cause = *why;
    return true;
}

/* After a refused query, each pause lets one more go and each answer two, or a whole pipeline
 * would be sent and refused for every answer. After the longest pause all may go, so that each call
 * gives up in its own time. */
static void reset_credit(struct retry *retry)
{
    retry->credit = retry->backoff < MAX_PAUSE ? 1 : 0;
}

void retry_spend(struct retry *retry)
{
    if (retry->credit == 0 || --retry->credit > 0)
        return;
    uint64_t now = clock_now();
    retry->pause_end = now + next_pause(retry, now);
    reset_credit(retry);
}

void retry_refund(struct retry *retry)
{
    if (retry->credit == 0)
        return;
    retry->credit += retry_is_pausing(retry) ? 1 : 2;
    retry->pause_end = NEVER;
}

void retry_refused(struct request *request, const char *message)
{
    knnd_call *call = request->call;
    struct failure why;
    failure_set(&why, KNND_BUSY, "%s", message);
    bool is_query = request_is_search(request);
    /* The retry time does not run while the server works on an earlier request: a draining server
     * refuses all others until that one ends, and only then closes the connection. */
    if (call->client->requests.next != &request->in_client)
        call->retry_deadline = NEVER;
    call_requeue(request);
    if (schedule(call, &why) && is_query)
        reset_credit(&call->client->retry);
}

void retry_disconnected(knnd_call *call, const struct failure *why)
{
    bool is_transient = why->status == KNND_CONNECTION || why->status == KNND_BUSY;
    if (!is_transient) {
        call_fail(call, why->status, "%s", why->text);
    } else if (call_unconfirmed_change(call) != NULL) {
        /* Not the status of `why`: BUSY would claim that the change was not begun. */
        call_fail(call, KNND_CONNECTION, "%s", why->text);
    } else if (schedule(call, why)) {
        LIST_EACH (link, &call->requests)
            call_requeue(CONTAINER_OF(link, struct request, in_call));
    }
}

void retry_progress(knnd_call *call)
{
    knnd_client *client = call->client;
    call->retry_deadline = NEVER;
    if (client->retry.backoff == 0)
        return;
    client->retry.backoff = 0;
    /* Later calls may have been refused only because this one fills the connection's share. */
    for (struct list *link = call->in_client.next; link != &client->pending; link = link->next)
        call_at(link)->retry_deadline = NEVER;
}
