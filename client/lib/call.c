/* A call's life cycle: pending while it makes requests and takes replies, and then done, once. */
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "client/lib/client.h"

/* Room kept at the end of an error for "may have taken effect", which must not be cut off. */
#define SUFFIX_SIZE 40

knnd_call *call_new(knnd_client *client, const struct call_kind *kind)
{
    knnd_call *call = calloc(1, kind->size);
    if (call == NULL)
        return NULL;
    call->kind = kind;
    call->client = client;
    call->serial = ++client->calls;
    call->status = KNND_PENDING;
    call->deadline = client->timeout > 0 ? clock_now() + client->timeout : NEVER;
    client->deadline = MIN(client->deadline, call->deadline);
    call->retry_time = client->retry.time;
    call->retry_deadline = NEVER;
    if (list_empty(&client->pending))
        client->retry.credit = 0;

    list_init(&call->requests);
    list_init(&call->to_resend);
    list_append(&client->pending, &call->in_client);
    list_append(&client->sending, &call->in_sending);
    if (client->connection.address_text[0] == '\0')
        call_fail(call, KNND_CONNECTION, "%s", client->connection.failure.text);
    return call;
}

static void unlink_request(struct request *request)
{
    request->call->request_count--;
    list_remove(&request->in_client);
    list_remove(&request->in_call);
}

static void free_request(struct request *request)
{
    unlink_request(request);
    free(request);
}

/* Puts the call ahead of younger ones, which could otherwise keep the server too busy for it. */
static void rejoin_senders(knnd_call *call)
{
    struct list *senders = &call->client->sending, *next = senders;
    while (next->previous != senders &&
           CONTAINER_OF(next->previous, knnd_call, in_sending)->serial > call->serial)
        next = next->previous;
    list_append(next, &call->in_sending);
}

void call_requeue(struct request *request)
{
    knnd_call *call = request->call;
    unlink_request(request);
    list_append(&call->to_resend, &request->in_call);
    if (list_empty(&call->in_sending))
        rejoin_senders(call);
}

void call_sent_all(knnd_call *call)
{
    list_remove(&call->in_sending);
    LIST_EACH (link, &call->to_resend)
        free(CONTAINER_OF(link, struct request, in_call));
    list_init(&call->to_resend);
}

/* A drop or commit is always its call's only unanswered request. */
const char *call_unconfirmed_change(const knnd_call *call)
{
    if (list_empty(&call->requests))
        return NULL;
    switch (CONTAINER_OF(call->requests.next, struct request, in_call)->body) {
    case KNND__REQUEST__BODY_DROP:
        return "drop";
    case KNND__REQUEST__BODY_UPLOAD_COMMIT:
        return "commit";
    default:
        return NULL;
    }
}

static void move_to_done_list(knnd_call *call)
{
    knnd_client *client = call->client;
    list_remove(&call->in_client);
    list_append(call->callback != NULL ? &client->callbacks_due : &client->done, &call->in_client);
}

static void finish(knnd_call *call, knnd_status status)
{
    call->status = status;
    call_sent_all(call);
    if (call->kind->finish != NULL)
        call->kind->finish(call);
    move_to_done_list(call);
}

void call_succeed(knnd_call *call)
{
    finish(call, KNND_OK);
}

void call_fail(knnd_call *call, knnd_status status, const char *format, ...)
{
    if (call->status != KNND_PENDING)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call->error, sizeof call->error - SUFFIX_SIZE, format, arguments);
    va_end(arguments);
    text_make_plain(call->error);
    const char *change = call_unconfirmed_change(call);
    if (change != NULL)
        snprintf(strchr(call->error, '\0'), SUFFIX_SIZE, "; the %s may have taken effect", change);
    call->may_have_applied = change != NULL;
    call->may_retry = change == NULL &&
                      (status == KNND_CONNECTION || status == KNND_DEADLINE || status == KNND_BUSY);

    LIST_EACH (link, &call->requests) {
        struct request *request = CONTAINER_OF(link, struct request, in_call);
        client_cancel(call->client, request->id);
        free_request(request);
    }
    finish(call, status);
}

void call_fail_no_memory(knnd_call *call)
{
    call_fail(call, KNND_NO_MEMORY, "out of memory");
}

void call_fail_bad_reply(knnd_call *call)
{
    call_fail(call, KNND_PROTOCOL, "the server's reply does not fit the request");
}

struct request *call_request(knnd_call *call, Knnd__Request__BodyCase which, void *body)
{
    knnd_client *client = call->client;
    struct client_conn *connection = &client->connection;

    Knnd__Request message = connection_request(connection, which, body);
    int wait = milliseconds_until(call->deadline);
    message.timeout_ms = wait < 0 || wait == INT_MAX ? 0 : (uint32_t)MAX(wait, 1);
    message.owner = bytes_of(call->owner.bytes, sizeof call->owner.bytes, 0, call->owner.is_set);

    size_t size = protobuf_c_message_get_packed_size(&message.base);
    if (size > connection->server.max_frame) {
        call_fail(call, KNND_LIMIT,
                  "a request of %zu bytes is above the server's --max-frame of %u", size,
                  connection->server.max_frame);
        return NULL;
    }
    struct request *request = malloc(sizeof *request);
    if (request == NULL || !channel_queue(&connection->channel, &message.base, false)) {
        free(request);
        call_fail_no_memory(call);
        return NULL;
    }
    *request = (struct request){.call = call, .id = message.id, .body = which};
    list_append(&client->requests, &request->in_client);
    list_append(&call->requests, &request->in_call);
    call->request_count++;
    connection->region.moved += size;
    if (request_is_search(request))
        retry_spend(&client->retry);
    return request;
}

static void take_error(struct request *request, const Knnd__Error *error)
{
    knnd_call *call = request->call;
    if (status_of(error) == KNND_BUSY) {
        retry_refused(request, error->message);
        return;
    }
    free_request(request);
    call_fail(call, status_of(error), "%s", error->message);
    call->may_retry = error->retry;
}

void call_receive(struct request *request, const Knnd__Reply *reply)
{
    knnd_call *call = request->call;
    if (reply->body_case == KNND__REPLY__BODY_ERROR) {
        take_error(request, reply->error);
        return;
    }

    if (!call->kind->consume(call, request, reply))
        call_fail_bad_reply(call);
    if (call->status != KNND_PENDING || reply->more)
        return;
    if (request_is_search(request))
        retry_refund(&call->client->retry);
    free_request(request);
    retry_progress(call);
    if (call->request_count == 0 && list_empty(&call->in_sending))
        call_succeed(call);
}

static void run_until_done(const knnd_call *call)
{
    while (call != NULL && call->status == KNND_PENDING) {
        knnd_client *client = call->client;
        struct pollfd watch = {.fd = knnd_poll_fd(client), .events = knnd_poll_events(client)};
        poll(&watch, 1, knnd_poll_timeout(client));
        knnd_process(client);
    }
}

knnd_status call_complete(knnd_client *client, knnd_call *call, knnd_report **report)
{
    run_until_done(call);
    knnd_status status = knnd_call_status(call);
    client->error.status = status;
    snprintf(client->error.text, sizeof client->error.text, "%s", knnd_call_error(call));
    if (report != NULL) {
        *report = status == KNND_OK ? call->report : NULL;
        if (status == KNND_OK)
            call->report = NULL;
    }
    knnd_call_free(call);
    return status;
}

knnd_status knnd_call_wait(knnd_call *call)
{
    if (call == NULL)
        return KNND_NO_MEMORY;
    call->waiters++;
    run_until_done(call);
    knnd_status status = call->status;
    if (--call->waiters == 0 && call->freed)
        free(call);
    return status;
}

void knnd_call_notify(knnd_call *call, knnd_callback *callback, void *context)
{
    if (call == NULL || call->client == NULL)
        return;
    call->callback = callback;
    call->context = context;
    if (call->status != KNND_PENDING)
        move_to_done_list(call);
}

knnd_status knnd_call_status(const knnd_call *call)
{
    return call != NULL ? call->status : KNND_NO_MEMORY;
}

const char *knnd_call_error(const knnd_call *call)
{
    return call != NULL ? call->error : knnd_status_text(KNND_NO_MEMORY);
}

bool knnd_call_may_retry(const knnd_call *call)
{
    return call != NULL && call->may_retry;
}

uint64_t knnd_call_generation(const knnd_call *call)
{
    return knnd_call_status(call) == KNND_OK ? call->generation : 0;
}

const knnd_report *knnd_call_report(const knnd_call *call)
{
    return knnd_call_status(call) == KNND_OK ? call->report : NULL;
}

void knnd_call_free(knnd_call *call)
{
    if (call == NULL)
        return;
    if (call->status == KNND_PENDING) {
        call_fail(call, KNND_CANCELLED, "cancelled");
        channel_flush(&call->client->connection.channel);
    }
    list_remove(&call->in_client);
    knnd_report_free(call->report);
    call->freed = true;
    if (call->waiters == 0)
        free(call);
}
