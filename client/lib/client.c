/* The connection: opening it, moving its frames, and matching replies to requests. */
#include "client/lib/client.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "proto/text.h"
#include "proto/util/clock.h"
#include "proto/view.h"
#include "proto/wire.h"

#define CONNECT_TIMEOUT (10 * SECOND)
#define LONGEST_TIMEOUT 1e9 /* seconds */
/* Calls make no more requests while this many bytes wait for the socket. */
#define SEND_AHEAD ((size_t)256 << 10)
/* Keeps one knnd_process() short, however fast replies come. */
#define READS_PER_TURN 16

const char *knnd_version(void)
{
    return KNND_VERSION;
}

const char *knnd_status_text(knnd_status status)
{
    switch (status) {
#define X(name, value, text) \
    case value:              \
        return text;
        KNND_STATUSES(X)
#undef X
    }
    return "an error that this library does not know";
}

const char *knnd_metric_name(knnd_metric metric)
{
    static const char *const names[] = {
        [KNND_EUCLIDEAN] = "euclidean", [KNND_MANHATTAN] = "manhattan",
        [KNND_CHEBYSHEV] = "chebyshev", [KNND_COSINE] = "cosine",
        [KNND_SPHERE] = "sphere",
    };
    return (size_t)metric < sizeof names / sizeof *names ? names[metric] : "unknown";
}

static knnd_call *call_at(struct list *link)
{
    return CONTAINER_OF(link, knnd_call, in_client);
}

static bool is_connected(const knnd_client *client)
{
    return client->channel.fd >= 0;
}

__attribute__((format(printf, 3, 4))) static void
disconnect(knnd_client *client, knnd_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(client->why_closed, sizeof client->why_closed, format, arguments);
    va_end(arguments);
    text_make_plain(client->why_closed);
    channel_close(&client->channel);
    LIST_EACH (link, &client->pending)
        call_fail(call_at(link), status, "%s", client->why_closed);
}

knnd_client *knnd_client_new(void)
{
    knnd_client *client = malloc(sizeof *client);
    if (client == NULL)
        return NULL;
    *client = (knnd_client){.deadline = NEVER, .why_closed = "not connected"};
    channel_init(&client->channel);
    list_init(&client->requests);
    list_init(&client->pending);
    list_init(&client->sending);
    list_init(&client->finished);
    list_init(&client->settled);
    return client;
}

void knnd_client_free(knnd_client *client)
{
    if (client == NULL)
        return;
    disconnect(client, KNND_CANCELLED, "the client was freed");
    list_splice(&client->settled, &client->finished);
    LIST_EACH (link, &client->settled) {
        list_remove(link);
        call_at(link)->client = NULL;
    }
    arena_clear(&client->arena);
    free(client->tray);
    free(client);
}

void knnd_set_timeout(knnd_client *client, double seconds)
{
    bool limited = seconds > 0 && seconds < LONGEST_TIMEOUT;
    client->timeout = limited ? (uint64_t)(seconds * SECOND) + 1 : 0;
}

const char *knnd_error(const knnd_client *client)
{
    return client->error;
}

/* ---- Sending ---- */

void client_cancel(knnd_client *client, uint64_t id)
{
    Knnd__Cancel cancel = KNND__CANCEL__INIT;
    cancel.id = id;
    Knnd__Request request = KNND__REQUEST__INIT;
    request.id = ++client->last_id; /* nobody waits for the reply */
    request.body_case = KNND__REQUEST__BODY_CANCEL;
    request.cancel = &cancel;
    if (!is_connected(client))
        return;
    struct frame *frame = frame_pack(&request.base);
    if (frame != NULL)
        channel_queue(&client->channel, frame);
    else
        shutdown(client->channel.fd, SHUT_RDWR); /* the only other way to cancel */
}

/* The oldest call that may make a request. */
static knnd_call *next_sender(const knnd_client *client)
{
    LIST_EACH (link, &client->sending) {
        knnd_call *call = CONTAINER_OF(link, knnd_call, in_sending);
        if (call->request_count < call->kind->window)
            return call;
    }
    return NULL;
}

void client_send(knnd_client *client)
{
    struct channel *channel = &client->channel;
    while (is_connected(client)) {
        knnd_call *call;
        while ((call = next_sender(client)) != NULL && channel->unsent < SEND_AHEAD)
            call->kind->produce(call);
        /* A write fails only on a dead socket. Reading will find that, after any last words. */
        if (channel_flush(channel) != 0 || call == NULL || channel->unsent >= SEND_AHEAD)
            return;
    }
}

/* ---- Receiving ---- */

static void take_reply(knnd_client *client, const Knnd__Reply *reply)
{
    if (reply->id == 0) {
        const Knnd__Error *error =
            reply->body_case == KNND__REPLY__BODY_ERROR ? reply->error : NULL;
        disconnect(client, error != NULL ? status_of(error) : KNND_PROTOCOL,
                   "the server hung up: %s",
                   error != NULL ? error->message : "it sent a reply to no request");
        return;
    }
    /* Replies come roughly in order, so this is short. One that nobody awaits was cancelled. */
    LIST_EACH (link, &client->requests) {
        struct request *request = CONTAINER_OF(link, struct request, in_client);
        if (request->id == reply->id) {
            call_receive(request, reply);
            return;
        }
    }
}

static void take_frames(knnd_client *client)
{
    struct arena *arena = &client->arena;
    while (is_connected(client)) {
        const uint8_t *message;
        size_t size;
        enum frame_state state = frame_reader_next(&client->channel.reader, &message, &size);
        if (state == FRAME_PARTIAL)
            break;
        const Knnd__Reply *reply = state == FRAME_READY
                                       ? view_unpack(arena, &knnd__reply__descriptor,
                                                     &knnd__neighbours__descriptor, message, size)
                                       : NULL;
        if (reply != NULL)
            take_reply(client, reply);
        else if (arena->out_of_memory)
            disconnect(client, KNND_NO_MEMORY, "out of memory");
        else
            disconnect(client, KNND_PROTOCOL, "the other end does not speak as knnd does");
    }
}

static void receive(knnd_client *client)
{
    for (int turn = 0; turn < READS_PER_TURN && is_connected(client); turn++) {
        int failure = channel_read(&client->channel);
        if (failure == EAGAIN)
            return;
        if (failure != 0) {
            disconnect(client, KNND_CONNECTION, "lost the connection: %s",
                       failure == EPIPE ? "the server closed it" : strerror(failure));
            return;
        }
        take_frames(client);
        if (list_empty(&client->requests))
            return;
    }
}

static void expire(knnd_client *client)
{
    uint64_t now = client->deadline == NEVER ? 0 : clock_now();
    if (now < client->deadline)
        return;
    client->deadline = NEVER;
    LIST_EACH (link, &client->pending) {
        knnd_call *call = call_at(link);
        if (call->deadline <= now)
            call_fail(call, KNND_DEADLINE, "timed out waiting for the server");
        else if (call->deadline < client->deadline)
            client->deadline = call->deadline;
    }
}

/* Only those due now, or a callback that keeps starting doomed calls would never let us return. */
static void run_callbacks(knnd_client *client)
{
    struct list due;
    list_init(&due);
    list_splice(&due, &client->finished);
    while (!list_empty(&due)) {
        knnd_call *call = call_at(due.next);
        list_remove(&call->in_client);
        list_append(&client->settled, &call->in_client);
        call->callback(call, call->context);
    }
}

knnd_status knnd_process(knnd_client *client)
{
    receive(client);
    expire(client);
    client_send(client);
    run_callbacks(client);
    if (is_connected(client))
        return KNND_OK;
    memcpy(client->error, client->why_closed, sizeof client->error);
    return KNND_CONNECTION;
}

int knnd_poll_fd(const knnd_client *client)
{
    return client->channel.fd;
}

short knnd_poll_events(const knnd_client *client)
{
    bool has_more = client->channel.unsent > 0 || next_sender(client) != NULL;
    return (short)(has_more ? POLLIN | POLLOUT : POLLIN);
}

int knnd_poll_timeout(const knnd_client *client)
{
    if (!list_empty(&client->finished))
        return 0;
    return list_empty(&client->pending) ? -1 : milliseconds_until(client->deadline);
}

/* ---- Connecting ---- */

static bool take_welcome(knnd_call *call, struct request *request, const Knnd__Reply *reply)
{
    (void)request;
    if (reply->body_case != KNND__REPLY__BODY_WELCOME || reply->welcome->version != WIRE_VERSION)
        return false;
    const Knnd__Welcome *welcome = reply->welcome;
    knnd_client *client = call->client;
    snprintf(client->server.version, sizeof client->server.version, "%s", welcome->server);
    snprintf(client->server.device, sizeof client->server.device, "%s", welcome->device);
    client->server.gpu = welcome->gpu;
    client->server.max_frame = welcome->max_frame;
    client->server.max_k = welcome->max_k;
    return true;
}

static knnd_status greet(knnd_client *client, uint64_t deadline)
{
    static const struct call_kind greeting = {.size = sizeof(knnd_call), .consume = take_welcome};
    Knnd__Hello hello = KNND__HELLO__INIT;
    hello.version = WIRE_VERSION;
    client->server.max_frame = UINT32_MAX;

    knnd_call *call = call_new(client, &greeting);
    if (call != NULL) {
        client->deadline = call->deadline = deadline;
        call_request(call, KNND__REQUEST__BODY_HELLO, &hello);
        client_send(client);
    }
    return call_complete(client, call, NULL);
}

knnd_status knnd_connect(knnd_client *client, const char *address)
{
    if (address == NULL && ((address = getenv("KNND_SERVER")) == NULL || *address == '\0'))
        address = WIRE_DEFAULT_ADDRESS;
    disconnect(client, KNND_CONNECTION, "the connection was replaced");

    uint64_t deadline = clock_now() + (client->timeout > 0 ? client->timeout : CONNECT_TIMEOUT);
    const char *problem = channel_open(&client->channel, address, deadline);
    knnd_status status = problem != NULL ? KNND_CONNECTION : greet(client, deadline);
    if (status != KNND_OK) {
        disconnect(client, status, "cannot connect to %s: %s", address,
                   problem != NULL ? problem : client->error);
        memcpy(client->error, client->why_closed, sizeof client->error);
    }
    return status;
}

const char *knnd_server_version(const knnd_client *client)
{
    return client->server.version;
}

const char *knnd_server_device(const knnd_client *client)
{
    return client->server.device;
}

bool knnd_server_has_gpu(const knnd_client *client)
{
    return client->server.gpu;
}

uint32_t knnd_server_max_k(const knnd_client *client)
{
    return client->server.max_k;
}
