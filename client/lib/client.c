/* The client's event loop: sends its calls' requests, matches replies to them, expires calls and
 * runs their callbacks. Also the first connection, for which the caller blocks. */
#include "client/lib/client.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "client/common/access.h"
#include "client/lib/options.h"

#define CONNECT_TIMEOUT (10 * SECOND)
/* Longer than a daemon takes to restart. */
#define DEFAULT_RETRY_TIME (8 * SECOND)
#define MAX_TIMEOUT 1e9 /* seconds */
/* Calls make no more requests while this many bytes wait for the socket. */
#define SEND_AHEAD ((size_t)256 << 10)
/* Keeps one knnd_process() short, however fast replies come. */
#define MAX_READS 16

static bool is_open(const knnd_client *client)
{
    return client->connection.state == CONNECTION_OPEN;
}

/* Closes a connection that has failed, and has each pending call retry or fail. */
static void lose_connection(knnd_client *client)
{
    connection_abort(&client->connection);
    LIST_EACH (link, &client->pending)
        retry_disconnected(call_at(link), &client->connection.failure);
}

/* Fails every pending call, and forgets the server and its temporary indexes. */
static void disconnect(knnd_client *client, knnd_status status, const char *why)
{
    connection_clear_server(&client->connection);
    failure_set(&client->connection.failure, status, "%s", why);
    client->retry = (struct retry){.time = client->retry.time, .pause_end = NEVER};
    LIST_EACH (link, &client->pending)
        call_fail(call_at(link), status, "%s", why);
    owner_clear(&client->owner);
}

const char *knnd_version(void)
{
    return KNND_VERSION;
}

knnd_client *knnd_client_new(void)
{
    knnd_client *client = malloc(sizeof *client);
    if (client == NULL)
        return NULL;
    *client =
        (knnd_client){.deadline = NEVER, .retry = {.time = DEFAULT_RETRY_TIME, .pause_end = NEVER}};
    connection_init(&client->connection);
    owner_init(&client->owner);
    list_init(&client->requests);
    list_init(&client->pending);
    list_init(&client->sending);
    list_init(&client->callbacks_due);
    list_init(&client->done);
    return client;
}

void knnd_client_free(knnd_client *client)
{
    if (client == NULL)
        return;
    disconnect(client, KNND_CANCELLED, "the client was freed");
    list_splice(&client->done, &client->callbacks_due);
    LIST_EACH (link, &client->done) {
        list_remove(link);
        call_at(link)->client = NULL;
    }
    arena_clear(&client->arena);
    free(client->list_buffer);
    free(client);
}

void knnd_set_timeout(knnd_client *client, double seconds)
{
    bool limited = seconds > 0 && seconds < MAX_TIMEOUT;
    client->timeout = limited ? (uint64_t)(seconds * SECOND) + 1 : 0;
}

void knnd_set_retry_time(knnd_client *client, double seconds)
{
    client->retry.time = seconds > 0 ? (uint64_t)(MIN(seconds, MAX_TIMEOUT) * SECOND) : 0;
}

knnd_status client_no_memory(knnd_client *client)
{
    failure_set(&client->error, KNND_NO_MEMORY, "out of memory");
    return KNND_NO_MEMORY;
}

const char *knnd_error(const knnd_client *client)
{
    return client->error.text;
}

/* ---- Sending ---- */

void client_cancel(knnd_client *client, uint64_t id)
{
    struct client_conn *connection = &client->connection;
    if (!is_open(client))
        return;
    Knnd__Cancel cancel = KNND__CANCEL__INIT;
    cancel.id = id;
    Knnd__Request request = connection_request(connection, KNND__REQUEST__BODY_CANCEL, &cancel);
    if (!channel_queue(&connection->channel, &request.base, false))
        shutdown(connection->channel.fd, SHUT_RDWR); /* the only other way to cancel */
}

/* The oldest call that may make a request. */
static knnd_call *next_sender(const knnd_client *client)
{
    if (!is_open(client) || retry_is_pausing(&client->retry) ||
        client->connection.region.state == REGION_ASKED)
        return NULL;
    LIST_EACH (link, &client->sending) {
        knnd_call *call = CONTAINER_OF(link, knnd_call, in_sending);
        if (call->kind->is_ready == NULL || call->kind->is_ready(call))
            return call;
    }
    return NULL;
}

static void reopen(knnd_client *client)
{
    if (list_empty(&client->pending) || retry_is_pausing(&client->retry))
        return;
    if (!connection_open(&client->connection, clock_now() + MAX(client->timeout, CONNECT_TIMEOUT)))
        lose_connection(client);
}

void client_send(knnd_client *client)
{
    struct channel *channel = &client->connection.channel;
    if (retry_is_pausing(&client->retry) && clock_now() >= client->retry.pause_end)
        client->retry.pause_end = NEVER;
    if (client->connection.state == CONNECTION_CLOSED)
        reopen(client);
    while (connection_has_channel(&client->connection)) {
        knnd_call *call;
        while ((call = next_sender(client)) != NULL && channel->unsent < SEND_AHEAD)
            call->kind->produce(call);
        /* A write fails only on a dead socket. A read reports that, after the server's last
         * replies. */
        if (!channel_flush(channel) || call == NULL || channel->unsent >= SEND_AHEAD)
            return;
    }
}

/* ---- Receiving: a false result means that the connection has failed ---- */

static bool take_reply(knnd_client *client, const Knnd__Reply *reply)
{
    if (reply->id == 0 || reply->id > client->connection.last_id || !is_open(client))
        return connection_receive(&client->connection, reply);
    struct client_region *region = &client->connection.region;
    if (region_is_lost(region))
        return FAIL(&client->connection.failure, KNND_CONNECTION,
                    "the connection's shared memory stayed with the parent process");
    if (region->state == REGION_ASKED && reply->id == region->share_id)
        region_accept(region, reply);
    /* Replies come roughly in order, so the search is short. A cancelled request is not found. */
    LIST_EACH (link, &client->requests) {
        struct request *request = CONTAINER_OF(link, struct request, in_client);
        if (request->id == reply->id) {
            call_receive(request, reply);
            break;
        }
    }
    if (!reply->more)
        region_reclaim(region, reply->id);
    return true;
}

static bool take_frames(knnd_client *client)
{
    struct client_conn *connection = &client->connection;
    struct arena *arena = &client->arena;
    for (;;) {
        const uint8_t *message;
        size_t size;
        enum frame_state state = frame_reader_next(&connection->channel.reader, &message, &size);
        if (state == FRAME_PARTIAL)
            return true;
        const Knnd__Reply *reply = state == FRAME_READY
                                       ? view_unpack(arena, &knnd__reply__descriptor,
                                                     &knnd__neighbours__descriptor, message, size)
                                       : NULL;
        if (reply == NULL && arena->out_of_memory)
            return FAIL_NO_MEMORY(&connection->failure);
        if (reply == NULL)
            return FAIL(&connection->failure, KNND_PROTOCOL,
                        "the other end does not speak as knnd does");
        connection->region.moved += size;
        if (!take_reply(client, reply))
            return false;
    }
}

/* With `to_the_end`, reads on although no request is unanswered, to find the end of the stream. */
static bool receive(knnd_client *client, bool to_the_end)
{
    struct channel *channel = &client->connection.channel;
    for (int reads = 1; connection_has_channel(&client->connection); reads++) {
        enum read_result result = channel_read(channel, &client->connection.failure);
        if (result == READ_FAILED || (result == READ_OK && !take_frames(client)))
            return false;
        bool has_enough = reads >= MAX_READS || (!to_the_end && list_empty(&client->requests));
        if (result == READ_WOULD_BLOCK || (has_enough && !channel_has_input(channel)))
            break;
    }
    return true;
}

void client_probe(knnd_client *client)
{
    if (list_empty(&client->requests) && !receive(client, true))
        lose_connection(client);
}

/* ---- The loop ---- */

static void expire(knnd_client *client)
{
    uint64_t now = client->deadline == NEVER ? 0 : clock_now();
    if (now < client->deadline)
        return;
    client->deadline = NEVER;
    LIST_EACH (link, &client->pending) {
        knnd_call *call = call_at(link);
        if (call->deadline > now)
            client->deadline = MIN(client->deadline, call->deadline);
        else if (call_is_retrying(call))
            call_fail(call, KNND_DEADLINE, "timed out while retrying: %s",
                      client->retry.cause.text);
        else
            call_fail(call, KNND_DEADLINE, "timed out waiting for the server");
    }
}

/* Runs only the callbacks due now, or one that keeps starting calls that fail would never end. */
static void run_callbacks(knnd_client *client)
{
    struct list due;
    list_init(&due);
    list_splice(&due, &client->callbacks_due);
    while (!list_empty(&due)) {
        knnd_call *call = call_at(due.next);
        list_remove(&call->in_client);
        list_append(&client->done, &call->in_client);
        call->callback(call, call->context);
    }
}

knnd_status knnd_process(knnd_client *client)
{
    if (!receive(client, false) || !connection_advance(&client->connection))
        lose_connection(client);
    expire(client);
    client_send(client);
    run_callbacks(client);
    if (is_open(client))
        return KNND_OK;
    client->error = client->connection.failure;
    return KNND_CONNECTION;
}

int knnd_poll_fd(const knnd_client *client)
{
    return client->connection.channel.fd;
}

uint64_t knnd_poll_serial(const knnd_client *client)
{
    return client->connection.serial;
}

short knnd_poll_events(const knnd_client *client)
{
    const struct client_conn *connection = &client->connection;
    bool has_more = connection->state == CONNECTION_CONNECTING ||
                    channel_has_output(&connection->channel) || next_sender(client) != NULL;
    return (short)(has_more ? POLLIN | POLLOUT : POLLIN);
}

int knnd_poll_timeout(const knnd_client *client)
{
    if (!list_empty(&client->callbacks_due))
        return 0;
    uint64_t due =
        list_empty(&client->pending) ? NEVER : MIN(client->deadline, client->retry.pause_end);
    return milliseconds_until(MIN(due, client->connection.deadline));
}

/* ---- Connecting ---- */

/* A first connection is not retried where nothing listens, as the address is likely wrong. But a
 * peer that accepts and then drops it may be a proxy, which has another server for the next. */
static const char *retry_blocker(const knnd_call *call, knnd_status why)
{
    bool was_reached = why == KNND_BUSY || call->client->connection.has_been_accepted;
    return was_reached || call_is_retrying(call) ? NULL : "";
}

/* A call produces only on an open connection, so this one succeeds as soon as there is one. */
knnd_status client_connect(knnd_client *client)
{
    static const struct call_kind kind = {
        .size = sizeof(knnd_call), .produce = call_succeed, .retry_blocker = retry_blocker};
    client_probe(client);
    knnd_call *call = call_new(client, &kind);
    client_send(client);
    return call_complete(client, call, NULL);
}

knnd_status knnd_connect_with(knnd_client *client, const char *address, knnd_options *options)
{
    struct client_conn *connection = &client->connection;
    disconnect(client, KNND_CONNECTION, "the connection was replaced");
    if (!connection_set_server(connection, access_address(address), options)) {
        knnd_status status = connection->failure.status;
        connection_abort(connection);
        connection_clear_server(connection);
        client->error = connection->failure;
        return status;
    }

    knnd_status status = client_connect(client);
    if (status == KNND_DEADLINE)
        failure_set(&client->error, status, "cannot connect to %s: %s", connection->address_text,
                    client->error.text);
    if (status != KNND_OK)
        disconnect(client, status, client->error.text);
    return status;
}

knnd_status knnd_connect(knnd_client *client, const char *address)
{
    const struct access none = {0};
    knnd_options *options = access_options(none, address);
    const char *error = access_error(&none, address);
    if (options != NULL && error != NULL)
        failure_set(&options->failure, KNND_INVALID, "%s", error);
    knnd_status status =
        options != NULL ? knnd_connect_with(client, address, options) : client_no_memory(client);
    knnd_options_free(options);
    return status;
}

const char *knnd_server_version(const knnd_client *client)
{
    return client->connection.server.version;
}

const char *knnd_server_device(const knnd_client *client)
{
    return client->connection.server.device;
}

bool knnd_server_gpu(const knnd_client *client)
{
    return client->connection.server.gpu;
}

bool knnd_server_admin(const knnd_client *client)
{
    return client->connection.server.admin;
}

uint32_t knnd_server_max_k(const knnd_client *client)
{
    return client->connection.server.max_k;
}
