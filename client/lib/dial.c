#include "client/lib/dial.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* A host that vanishes is noticed after twice this, where the system's defaults take two hours. */
#define KEEPALIVE_SECONDS 60
#define KEEPALIVE_PROBES 6

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static void hang_up(struct dial *dial)
{
    if (dial->fd >= 0)
        close(dial->fd);
    dial->fd = -1;
}

/* Returns 0 or an errno value. */
static int ring(struct dial *dial, const struct sockaddr *peer, socklen_t size)
{
    hang_up(dial);
    dial->fd = socket(peer->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (dial->fd < 0)
        return errno;
    dial->serial++;
    if (peer->sa_family != AF_UNIX) {
        set_option(dial->fd, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(dial->fd, SOL_SOCKET, SO_KEEPALIVE, 1);
        set_option(dial->fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
        set_option(dial->fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS / KEEPALIVE_PROBES);
        set_option(dial->fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    }
    return connect(dial->fd, peer, size) == 0 || errno == EINPROGRESS ? 0 : errno;
}

/* If the last address gave an error, goes on to the first that gives none yet. */
static bool ring_on(struct dial *dial, int error, struct failure *failure)
{
    for (; error != 0 && dial->next != NULL; dial->next = dial->next->ai_next)
        error = ring(dial, dial->next->ai_addr, dial->next->ai_addrlen);
    return error == 0 || FAIL(failure, KNND_CONNECTION, "%s", strerror(error));
}

static bool ring_unix(struct dial *dial, const struct address *address, struct failure *failure)
{
    int error = ring(dial, (const void *)&address->local, sizeof address->local);
    if (error == EAGAIN)
        return FAIL(failure, KNND_BUSY, "too many connections wait for the server");
    if (error == EACCES)
        return FAIL(failure, KNND_CONNECTION,
                    "Permission denied: ask the socket's owner for write access to it, which "
                    "neither a token nor the group knnd-users gives");
    return ring_on(dial, error, failure);
}

bool dial_start(struct dial *dial, const struct address *address, struct failure *failure)
{
    if (address->is_unix)
        return ring_unix(dial, address, failure);

    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = getaddrinfo(address->host, address->port, &hints, &dial->next);
    if (status != 0)
        return FAIL(failure, KNND_CONNECTION, "%s", gai_strerror(status));
    dial->found = dial->next;
    return ring_on(dial, EHOSTUNREACH, failure);
}

bool dial_advance(struct dial *dial, int *fd, struct failure *failure)
{
    *fd = -1;
    if (poll(&(struct pollfd){.fd = dial->fd, .events = POLLOUT}, 1, 0) <= 0)
        return true;
    int error;
    if (getsockopt(dial->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) != 0)
        error = errno;
    /* One that is refused cannot have been reset. */
    dial->has_been_accepted |= error == 0 || error == ECONNRESET || error == EPIPE;
    if (error != 0)
        return ring_on(dial, error, failure);
    *fd = dial->fd;
    dial->fd = -1;
    dial_stop(dial);
    return true;
}

void dial_stop(struct dial *dial)
{
    hang_up(dial);
    if (dial->found != NULL)
        freeaddrinfo(dial->found);
    dial->found = dial->next = NULL;
}
