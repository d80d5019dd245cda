#include "daemon/net/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "proto/address.h"

#define RETRY_MS 100

/* libuv accepts only into a handle of the listener's loop, so a copy of its descriptor moves on. */
struct doorstep {
    struct arrival arrival; /* first, so that freeing it frees all */
    union socket socket;
    struct listener *listener;
};

static void on_doorstep_closed(uv_handle_t *handle)
{
    struct doorstep *doorstep = handle->data;
    if (doorstep->arrival.fd >= 0)
        loops_assign(doorstep->listener->loops, &doorstep->arrival);
    else
        free(doorstep);
}

/* Returns false, leaving the client pending, if memory is short. */
static bool accept_client(struct listener *listener)
{
    struct doorstep *doorstep = malloc(sizeof *doorstep);
    if (doorstep == NULL)
        return false;
    uv_stream_t *stream = &listener->socket.stream;
    *doorstep =
        (struct doorstep){.arrival = {.fd = -1, .type = stream->type}, .listener = listener};
    socket_init(&doorstep->socket, stream->loop, stream->type);
    doorstep->socket.handle.data = doorstep;

    int fd, status = uv_accept(stream, &doorstep->socket.stream);
    if (status == 0 && (status = uv_fileno(&doorstep->socket.handle, &fd)) == 0 &&
        (doorstep->arrival.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        status = uv_translate_sys_error(errno);
    if (status < 0)
        log_warning("accepting on %s: %s", listener->address, uv_strerror(status));
    uv_close(&doorstep->socket.handle, on_doorstep_closed);
    return true;
}

static void on_retry(uv_timer_t *timer)
{
    if (!accept_client(timer->data))
        uv_timer_start(timer, on_retry, RETRY_MS, 0);
}

static void on_client(uv_stream_t *stream, int status)
{
    struct listener *listener = stream->data;
    if (status < 0)
        log_warning("accepting on %s: %s", listener->address, uv_strerror(status));
    else
        on_retry(&listener->retry);
}

/* Whether the path is a socket that a dead daemon left behind. */
static bool is_abandoned(const struct sockaddr_un *local)
{
    struct stat status;
    if (lstat(local->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return false;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    bool refused =
        connect(probe, (const struct sockaddr *)local, sizeof *local) != 0 && errno == ECONNREFUSED;
    close(probe);
    return refused;
}

static int bind_unix(struct listener *listener, const struct sockaddr_un *local)
{
    snprintf(listener->address, sizeof listener->address, "unix:%s", local->sun_path);
    listener->is_local = true;
    if (is_abandoned(local))
        unlink(local->sun_path);
    int status = uv_pipe_bind(&listener->socket.pipe, local->sun_path);
    struct sockaddr_un folder = *local;
    /* libuv reports a missing folder as a lack of permission. */
    return status == UV_EACCES && access(dirname(folder.sun_path), F_OK) != 0 ? -errno : status;
}

static int name_tcp(struct listener *listener)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } bound;
    int size = sizeof bound;
    int status = uv_tcp_getsockname(&listener->socket.tcp, &bound.any, &size);
    if (status < 0)
        return status;

    char host[INET6_ADDRSTRLEN];
    uv_ip_name(&bound.any, host, sizeof host);
    if (bound.any.sa_family == AF_INET) {
        snprintf(listener->address, sizeof listener->address, "%s:%u", host,
                 ntohs(bound.v4.sin_port));
        listener->is_local = ntohl(bound.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    } else {
        snprintf(listener->address, sizeof listener->address, "[%s]:%u", host,
                 ntohs(bound.v6.sin6_port));
        listener->is_local = IN6_IS_ADDR_LOOPBACK(&bound.v6.sin6_addr);
    }
    return 0;
}

static int bind_tcp(struct listener *listener, uv_loop_t *loop, const struct address *address)
{
    uv_getaddrinfo_t lookup;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = uv_getaddrinfo(loop, &lookup, NULL, address->host, address->port, &hints);
    if (status < 0)
        return status;
    /* "localhost" may resolve to ::1 first on a host that has no IPv6. */
    const struct addrinfo *chosen = lookup.addrinfo;
    for (const struct addrinfo *other = chosen->ai_next; other != NULL; other = other->ai_next) {
        if (other->ai_family == AF_INET && chosen->ai_family != AF_INET)
            chosen = other;
    }
    status = uv_tcp_bind(&listener->socket.tcp, chosen->ai_addr, 0);
    uv_freeaddrinfo(lookup.addrinfo);
    return status < 0 ? status : name_tcp(listener);
}

bool listener_open(struct listener *listener, uv_loop_t *loop, struct loops *loops,
                   const char *address, struct error *error)
{
    struct address parsed;
    const char *problem = address_parse(&parsed, address);

    *listener = (struct listener){.loops = loops};
    socket_init(&listener->socket, loop, parsed.is_unix ? UV_NAMED_PIPE : UV_TCP);
    uv_timer_init(loop, &listener->retry);
    listener->socket.handle.data = listener->retry.data = listener;

    if (problem == NULL) {
        int status =
            parsed.is_unix ? bind_unix(listener, &parsed.local) : bind_tcp(listener, loop, &parsed);
        if (status == 0)
            status = uv_listen(&listener->socket.stream, SOMAXCONN, on_client);
        if (status == 0)
            return true;
        problem = uv_strerror(status);
    }
    return FAIL(error, ERROR_INVALID, "cannot listen on %s: %s", address, problem);
}

void listener_close(struct listener *listener)
{
    uv_close(&listener->socket.handle, NULL); /* which also removes a Unix socket's file */
    uv_close((uv_handle_t *)&listener->retry, NULL);
}
