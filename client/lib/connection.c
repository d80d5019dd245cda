#include "client/lib/connection.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/endpoint.h"
#include "client/lib/options.h"
#include "proto/wire.h"

void connection_init(struct connection *connection)
{
    *connection = (struct connection){
        .failure = {KNND_CONNECTION, "not connected"}, .deadline = NEVER, .dial.fd = -1};
    channel_init(&connection->channel);
}

static void shut(struct connection *connection)
{
    dial_stop(&connection->dial);
    channel_close(&connection->channel);
    connection->state = CONNECTION_CLOSED;
    connection->deadline = NEVER;
}

void connection_forget(struct connection *connection)
{
    shut(connection);
    knnd_options_free(connection->options);
    connection->options = NULL;
    connection->label[0] = '\0';
    connection->has_been_open = connection->dial.has_been_accepted = false;
}

bool connection_aim(struct connection *connection, const char *address, knnd_options *options)
{
    const char *problem = address_parse(&connection->address, address);
    snprintf(connection->label, sizeof connection->label, "%s", address);
    connection->options = options_hold(options);
    if (problem != NULL)
        return FAIL(&connection->failure, KNND_INVALID, "%s", problem);
    return options == NULL ||
           options_check(options, connection->address.is_unix, &connection->failure);
}

/* Whether the server may lack TLS, which the caller never asked for. */
static bool lacks_implied_tls(const struct connection *connection)
{
    const struct tls *tls = connection->channel.tls;
    return tls != NULL && connection->options->trust == NULL && !tls_is_verified(tls) &&
           connection->failure.status != KNND_UNTRUSTED;
}

void connection_abort(struct connection *connection)
{
    struct failure *failure = &connection->failure;
    if (lacks_implied_tls(connection))
        failure_set(failure, failure->status,
                    "%s (a token goes beyond loopback only by TLS, unless "
                    "knnd_options_set_no_tls() or $KNND_TLS=0 allows it in the clear)",
                    failure->text);
    if (connection->state == CONNECTION_OPEN)
        failure_set(failure, failure->status, "lost the connection: %s", failure->text);
    else
        failure_set(failure, failure->status, "%s to %s: %s",
                    connection->has_been_open ? "lost the connection, and cannot reconnect"
                                              : "cannot connect",
                    connection->label, failure->text);
    shut(connection);
}

/* ---- Opening ---- */

bool connection_open(struct connection *connection, uint64_t deadline)
{
    connection->state = CONNECTION_DIALLING;
    connection->deadline = deadline;
    return dial_start(&connection->dial, &connection->address, &connection->failure);
}

/* By the address that the socket reached: a name may stand for several, and for others later. */
static bool token_needs_tls(const knnd_options *options, int fd)
{
    struct endpoint peer;
    return options->token.text[0] != '\0' && !options->no_tls &&
           !(endpoint_of_peer(&peer, fd) && endpoint_is_loopback(&peer));
}

static bool start_tls(struct connection *connection)
{
    knnd_options *options = connection->options;
    if (options == NULL ||
        (options->trust == NULL && !token_needs_tls(options, connection->channel.fd)))
        return true;
    SSL_CTX *trust = options->trust;
    if (trust == NULL && (trust = options_system_trust(options, &connection->failure)) == NULL)
        return false;
    const char *name = options->name[0] != '\0' ? options->name : connection->address.host;
    connection->channel.tls = tls_new(trust, name, &connection->failure);
    return connection->channel.tls != NULL;
}

/* TLS keeps it back until the server is verified. */
static bool queue_hello(struct connection *connection)
{
    Knnd__Hello hello = KNND__HELLO__INIT;
    hello.protocol = WIRE_VERSION;
    if (connection->options != NULL)
        hello.token = connection->options->token.text;
    Knnd__Request request = KNND__REQUEST__INIT;
    request.id = ++connection->last_id;
    request.body_case = KNND__REQUEST__BODY_HELLO;
    request.hello = &hello;

    struct frame *frame = frame_pack(&request.base);
    if (frame == NULL)
        return FAIL_NO_MEMORY(&connection->failure);
    connection->channel.secret = frame;
    channel_queue(&connection->channel, frame);
    return true;
}

bool connection_advance(struct connection *connection)
{
    if (connection->state == CONNECTION_CLOSED || connection->state == CONNECTION_OPEN)
        return true;
    if (clock_now() >= connection->deadline)
        return FAIL(&connection->failure, KNND_CONNECTION, "timed out waiting for the server");
    if (connection->state != CONNECTION_DIALLING)
        return true;
    if (!dial_advance(&connection->dial, &connection->channel.fd, &connection->failure))
        return false;
    if (connection->channel.fd < 0)
        return true;
    connection->state = CONNECTION_GREETING;
    return start_tls(connection) && queue_hello(connection);
}

/* ---- What the server says of it ---- */

static void take_welcome(struct connection *connection, const Knnd__Welcome *welcome)
{
    snprintf(connection->server.version, sizeof connection->server.version, "%s", welcome->version);
    snprintf(connection->server.device, sizeof connection->server.device, "%s", welcome->device);
    connection->server.gpu = welcome->gpu;
    connection->server.admin = welcome->admin;
    connection->server.max_frame = welcome->max_frame;
    connection->server.max_k = welcome->max_k;
    connection->state = CONNECTION_OPEN;
    connection->has_been_open = true;
    connection->deadline = NEVER;
}

/* A DEADLINE is the connection's, and must not pass for that of a call. */
static knnd_status status_of_hang_up(const Knnd__Error *error)
{
    knnd_status status = status_of(error);
    if (status == KNND_BUSY || status == KNND_DENIED)
        return status;
    return status == KNND_DEADLINE || error->retry ? KNND_CONNECTION : status;
}

bool connection_take(struct connection *connection, const Knnd__Reply *reply)
{
    struct failure *failure = &connection->failure;
    if (reply->body_case == KNND__REPLY__BODY_ERROR)
        return FAIL(failure, status_of_hang_up(reply->error), "the server hung up: %s",
                    reply->error->message);
    if (reply->id == 0 || reply->body_case != KNND__REPLY__BODY_WELCOME)
        return FAIL(failure, KNND_PROTOCOL, "the server sent a reply to no request");
    if (reply->welcome->protocol != WIRE_VERSION)
        return FAIL(failure, KNND_PROTOCOL, "the server chose version %u of the protocol, not %d",
                    reply->welcome->protocol, WIRE_VERSION);
    take_welcome(connection, reply->welcome);
    return true;
}
