#include "client/lib/connection.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "client/lib/options.h"
#include "proto/wire.h"

/* A host that vanishes is noticed after twice this, where the system's defaults take two hours. */
#define KEEPALIVE_SECONDS 60
#define KEEPALIVE_PROBES 6

/* ---- Connecting a socket ---- */

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static void forget_addresses(struct client_conn *connection)
{
    if (connection->found != NULL)
        freeaddrinfo(connection->found);
    connection->found = connection->untried = NULL;
}

/* Starts to connect a new socket. Returns 0 or an errno value. */
static int try_address(struct client_conn *connection, const struct sockaddr *peer, socklen_t size)
{
    channel_close(&connection->channel);
    int fd = socket(peer->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    connection->channel.fd = fd;
    connection->serial++;
    if (peer->sa_family != AF_UNIX) {
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
        set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS / KEEPALIVE_PROBES);
        set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    }
    return connect(fd, peer, size) == 0 || errno == EINPROGRESS ? 0 : errno;
}

/* After an error, tries the remaining addresses until one does not fail at once. */
static bool try_next_addresses(struct client_conn *connection, int error)
{
    for (struct addrinfo **next = &connection->untried; error != 0 && *next != NULL;
         *next = (*next)->ai_next)
        error = try_address(connection, (*next)->ai_addr, (*next)->ai_addrlen);
    return error == 0 || FAIL(&connection->failure, KNND_CONNECTION, "%s", strerror(error));
}

static bool try_unix_address(struct client_conn *connection, const struct sockaddr_un *address)
{
    int error = try_address(connection, (const void *)address, sizeof *address);
    if (error == EAGAIN)
        return FAIL(&connection->failure, KNND_BUSY, "too many connections wait for the server");
    if (error == EACCES)
        return FAIL(&connection->failure, KNND_CONNECTION,
                    "Permission denied: ask the socket's owner for write access to it, which "
                    "neither a token nor the group knnd-users gives");
    return try_next_addresses(connection, error);
}

bool connection_open(struct client_conn *connection, uint64_t deadline)
{
    const struct address *address = &connection->address;
    connection->state = CONNECTION_CONNECTING;
    connection->deadline = deadline;
    if (address->is_unix)
        return try_unix_address(connection, &address->local);

    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = getaddrinfo(address->host, address->port, &hints, &connection->untried);
    if (status != 0)
        return FAIL(&connection->failure, KNND_CONNECTION, "%s", gai_strerror(status));
    connection->found = connection->untried;
    return try_next_addresses(connection, EHOSTUNREACH);
}

/* ---- The connection ---- */

void connection_init(struct client_conn *connection)
{
    *connection =
        (struct client_conn){.failure = {KNND_CONNECTION, "not connected"}, .deadline = NEVER};
    channel_init(&connection->channel);
}

static void close_connection(struct client_conn *connection)
{
    forget_addresses(connection);
    channel_close(&connection->channel);
    region_close(&connection->region);
    connection->state = CONNECTION_CLOSED;
    connection->deadline = NEVER;
}

void connection_clear_server(struct client_conn *connection)
{
    close_connection(connection);
    knnd_options_free(connection->options);
    connection->options = NULL;
    connection->address_text[0] = '\0';
    connection->has_been_open = connection->has_been_accepted = false;
}

bool connection_set_server(struct client_conn *connection, const char *address,
                           knnd_options *options)
{
    const char *problem = address_parse(&connection->address, address);
    snprintf(connection->address_text, sizeof connection->address_text, "%s", address);
    connection->options = options_ref(options);
    if (problem != NULL)
        return FAIL(&connection->failure, KNND_INVALID, "%s", problem);
    return options == NULL ||
           options_check(options, connection->address.is_unix, &connection->failure);
}

/* Whether the failure may be that the server lacks TLS, which only the token called for. */
static bool lacks_implied_tls(const struct client_conn *connection)
{
    const struct tls *tls = connection->channel.tls;
    return tls != NULL && connection->options->tls_context == NULL && !tls_is_verified(tls) &&
           connection->failure.status != KNND_UNTRUSTED;
}

void connection_abort(struct client_conn *connection)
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
                    connection->address_text, failure->text);
    close_connection(connection);
}

Knnd__Request connection_request(struct client_conn *connection, Knnd__Request__BodyCase which,
                                 void *body)
{
    Knnd__Request request = KNND__REQUEST__INIT;
    request.id = ++connection->last_id;
    request.body_case = which;
    request.hello = body; /* every member of the union is a pointer to a message */
    return request;
}

bool connection_ask_for_region(struct client_conn *connection, uint64_t bytes)
{
    struct client_region *region = &connection->region;
    uint8_t name[WIRE_NAME_SIZE];
    Knnd__Share share = KNND__SHARE__INIT;
    share.name = (ProtobufCBinaryData){sizeof name, name};
    if (!region_is_due(region, bytes) || !region_ask(region, connection->channel.fd, &share))
        return false;
    Knnd__Request request = connection_request(connection, KNND__REQUEST__BODY_SHARE, &share);
    region->share_id = request.id;
    if (!channel_queue(&connection->channel, &request.base, false))
        region_close(region);
    return region->state == REGION_ASKED;
}

/* ---- The handshake ---- */

/* Goes by the address that the socket reached: a host's name may resolve differently each time. */
static bool token_needs_tls(const knnd_options *options, int fd)
{
    struct endpoint peer;
    return options->token[0] != '\0' && !options->no_tls &&
           !(endpoint_of_peer(&peer, fd) && endpoint_is_loopback(&peer));
}

static bool start_tls(struct client_conn *connection)
{
    knnd_options *options = connection->options;
    if (options == NULL ||
        (options->tls_context == NULL && !token_needs_tls(options, connection->channel.fd)))
        return true;
    SSL_CTX *context = options->tls_context;
    if (context == NULL &&
        (context = options_system_context(options, &connection->failure)) == NULL)
        return false;
    const char *name = options->name[0] != '\0' ? options->name : connection->address.host;
    connection->channel.tls = tls_new(context, name, &connection->failure);
    return connection->channel.tls != NULL;
}

/* With TLS, the Hello and its token stay queued until the server is verified. */
static bool queue_hello(struct client_conn *connection)
{
    Knnd__Hello hello = KNND__HELLO__INIT;
    hello.protocol = WIRE_VERSION;
    if (connection->options != NULL)
        hello.token = connection->options->token;
    Knnd__Request request = connection_request(connection, KNND__REQUEST__BODY_HELLO, &hello);
    return channel_queue(&connection->channel, &request.base, true) ||
           FAIL_NO_MEMORY(&connection->failure);
}

bool connection_advance(struct client_conn *connection)
{
    if (connection->state == CONNECTION_CLOSED || connection->state == CONNECTION_OPEN)
        return true;
    if (clock_now() >= connection->deadline)
        return FAIL(&connection->failure, KNND_CONNECTION, "timed out waiting for the server");
    int fd = connection->channel.fd, error;
    if (connection->state != CONNECTION_CONNECTING ||
        poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) <= 0)
        return true;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) != 0)
        error = errno;
    /* Only a connection that was accepted can be reset. */
    connection->has_been_accepted |= error == 0 || error == ECONNRESET || error == EPIPE;
    if (error != 0)
        return try_next_addresses(connection, error);
    forget_addresses(connection);
    connection->state = CONNECTION_HANDSHAKING;
    return start_tls(connection) && queue_hello(connection);
}

/* ---- Replies about the connection ---- */

static void take_welcome(struct client_conn *connection, const Knnd__Welcome *welcome)
{
    snprintf(connection->server.version, sizeof connection->server.version, "%s", welcome->version);
    snprintf(connection->server.device, sizeof connection->server.device, "%s", welcome->device);
    connection->server.gpu = welcome->gpu;
    connection->server.admin = welcome->admin;
    connection->server.max_frame = welcome->max_frame;
    connection->server.max_k = welcome->max_k;
    connection->server.instance = welcome->instance;
    if (connection->options == NULL || !connection->options->no_shared_memory)
        region_offer(&connection->region, welcome->max_region);
    connection->state = CONNECTION_OPEN;
    connection->has_been_open = true;
    connection->deadline = NEVER;
}

/* A DEADLINE here is the connection's own, and must not be reported as a call's time-out. */
static knnd_status status_of_connection_error(const Knnd__Error *error)
{
    knnd_status status = status_of(error);
    if (status == KNND_BUSY || status == KNND_DENIED)
        return status;
    return status == KNND_DEADLINE || error->retry ? KNND_CONNECTION : status;
}

bool connection_receive(struct client_conn *connection, const Knnd__Reply *reply)
{
    struct failure *failure = &connection->failure;
    bool is_unsent = reply->id > connection->last_id;
    if (!is_unsent && reply->body_case == KNND__REPLY__BODY_ERROR)
        return FAIL(failure, status_of_connection_error(reply->error), "the server hung up: %s",
                    reply->error->message);
    if (is_unsent || reply->id == 0 || reply->body_case != KNND__REPLY__BODY_WELCOME)
        return FAIL(failure, KNND_PROTOCOL, "the server sent a reply to no request");
    if (reply->welcome->protocol != WIRE_VERSION)
        return FAIL(failure, KNND_PROTOCOL, "the server chose version %u of the protocol, not %d",
                    reply->welcome->protocol, WIRE_VERSION);
    take_welcome(connection, reply->welcome);
    return true;
}
