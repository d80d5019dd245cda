#include "client/lib/channel.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/address.h"
#include "proto/util/clock.h"
#include "proto/wire.h"

#define FRAMES_PER_WRITE 64

void channel_init(struct channel *channel)
{
    *channel =
        (struct channel){.fd = -1, .reader.limit = WIRE_MAX_REPLY, .queue_end = &channel->queued};
}

static int await_connection(int fd, uint64_t deadline)
{
    struct pollfd watch = {.fd = fd, .events = POLLOUT};
    int ready;
    do
        ready = poll(&watch, 1, milliseconds_until(deadline));
    while (ready < 0 && errno == EINTR);
    if (ready <= 0)
        return ready == 0 ? ETIMEDOUT : errno;

    int failure;
    socklen_t size = sizeof failure;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &size) == 0 ? failure : errno;
}

static int connect_to(struct channel *channel, const struct sockaddr *peer, socklen_t size,
                      uint64_t deadline)
{
    int fd = socket(peer->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    int failure;
    /* A Unix socket with a full backlog has no event to wait for. */
    while ((failure = connect(fd, peer, size) == 0 ? 0 : errno) == EAGAIN && clock_now() < deadline)
        poll(NULL, 0, 1);
    if (failure == EINPROGRESS)
        failure = await_connection(fd, deadline);
    if (failure != 0) {
        close(fd);
        return failure;
    }
    if (peer->sa_family != AF_UNIX) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    }
    channel->fd = fd;
    return 0;
}

const char *channel_open(struct channel *channel, const char *address, uint64_t deadline)
{
    struct address parsed;
    const char *problem = address_parse(&parsed, address);
    if (problem != NULL)
        return problem;

    int failure = EHOSTUNREACH;
    if (parsed.is_unix) {
        failure =
            connect_to(channel, (struct sockaddr *)&parsed.local, sizeof parsed.local, deadline);
    } else {
        const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
        struct addrinfo *found;
        int status = getaddrinfo(parsed.host, parsed.port, &hints, &found);
        if (status != 0)
            return gai_strerror(status);
        for (struct addrinfo *peer = found; peer != NULL && failure != 0; peer = peer->ai_next)
            failure = connect_to(channel, peer->ai_addr, peer->ai_addrlen, deadline);
        freeaddrinfo(found);
    }
    return failure == 0 ? NULL : strerror(failure);
}

static void drop_first(struct channel *channel)
{
    struct frame *frame = channel->queued;
    channel->queued = frame->next;
    if (channel->queued == NULL)
        channel->queue_end = &channel->queued;
    free(frame);
}

void channel_close(struct channel *channel)
{
    if (channel->fd >= 0)
        close(channel->fd);
    while (channel->queued != NULL)
        drop_first(channel);
    frame_reader_clear(&channel->reader);
    channel_init(channel);
}

void channel_queue(struct channel *channel, struct frame *frame)
{
    *channel->queue_end = frame;
    channel->queue_end = &frame->next;
    channel->unsent += frame->size;
}

int channel_flush(struct channel *channel)
{
    while (channel->queued != NULL) {
        struct iovec parts[FRAMES_PER_WRITE];
        struct msghdr message = {.msg_iov = parts};
        size_t skip = channel->written;
        for (struct frame *frame = channel->queued;
             frame != NULL && message.msg_iovlen < FRAMES_PER_WRITE; frame = frame->next, skip = 0)
            parts[message.msg_iovlen++] = (struct iovec){frame->bytes + skip, frame->size - skip};

        ssize_t sent = sendmsg(channel->fd, &message, MSG_NOSIGNAL);
        if (sent < 0)
            return errno == EAGAIN || errno == EINTR ? 0 : errno;
        channel->unsent -= (size_t)sent;
        channel->written += (size_t)sent;
        while (channel->queued != NULL && channel->written >= channel->queued->size) {
            channel->written -= channel->queued->size;
            drop_first(channel);
        }
    }
    return 0;
}

int channel_read(struct channel *channel)
{
    size_t size;
    uint8_t *space = frame_reader_space(&channel->reader, &size);
    if (space == NULL)
        return ENOMEM;
    ssize_t got = recv(channel->fd, space, size, 0);
    if (got < 0)
        return errno == EINTR ? EAGAIN : errno;
    frame_reader_commit(&channel->reader, (size_t)got);
    return got > 0 ? 0 : EPIPE;
}
