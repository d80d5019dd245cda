#include "client/lib/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/wire.h"

#define FRAMES_PER_WRITE 64

void channel_init(struct channel *channel)
{
    *channel =
        (struct channel){.fd = -1, .reader.limit = WIRE_MAX_REPLY, .queue_end = &channel->queued};
}

static void drop_first(struct channel *channel)
{
    struct frame *frame = channel->queued;
    channel->queued = frame->next;
    if (channel->queued == NULL)
        channel->queue_end = &channel->queued;
    if (frame == channel->secret) {
        explicit_bzero(frame->bytes, frame->size);
        channel->secret = NULL;
    }
    free(frame);
}

void channel_close(struct channel *channel)
{
    if (channel->fd >= 0)
        close(channel->fd);
    tls_free(channel->tls);
    while (channel->queued != NULL)
        drop_first(channel);
    frame_reader_clear(&channel->reader);
    channel_init(channel);
}

/* ---- Writing ---- */

bool channel_queue(struct channel *channel, const ProtobufCMessage *message, bool is_secret)
{
    struct frame *frame = frame_pack(message);
    if (frame == NULL)
        return false;
    if (is_secret)
        channel->secret = frame;
    *channel->queue_end = frame;
    channel->queue_end = &frame->next;
    channel->unsent += frame->size;
    return true;
}

static void dequeue(struct channel *channel, size_t size)
{
    channel->unsent -= size;
    channel->written += size;
    while (channel->queued != NULL && channel->written >= channel->queued->size) {
        channel->written -= channel->queued->size;
        drop_first(channel);
    }
}

static bool would_block(void)
{
    return errno == EAGAIN || errno == EINTR;
}

static bool flush_plain(struct channel *channel)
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
            return would_block();
        dequeue(channel, (size_t)sent);
    }
    return true;
}

static bool encrypt_queued(struct channel *channel)
{
    for (size_t taken = 1; channel->queued != NULL && taken > 0; dequeue(channel, taken)) {
        const struct frame *frame = channel->queued;
        if (!tls_write(channel->tls, frame->bytes + channel->written,
                       frame->size - channel->written, &taken))
            return false;
    }
    return true;
}

static bool flush_tls(struct channel *channel)
{
    while (encrypt_queued(channel)) {
        char *bytes;
        size_t size = tls_output(channel->tls, &bytes);
        if (size == 0)
            return true;
        ssize_t sent = send(channel->fd, bytes, size, MSG_NOSIGNAL);
        if (sent < 0)
            return would_block();
        tls_output_sent(channel->tls, (size_t)sent);
    }
    shutdown(channel->fd, SHUT_RDWR);
    return false;
}

bool channel_flush(struct channel *channel)
{
    return channel->tls != NULL ? flush_tls(channel) : flush_plain(channel);
}

bool channel_has_output(const struct channel *channel)
{
    char *bytes;
    if (channel->tls == NULL)
        return channel->unsent > 0;
    return tls_output(channel->tls, &bytes) > 0 ||
           (channel->unsent > 0 && tls_is_verified(channel->tls));
}

/* ---- Reading ---- */

static enum read_result read_socket(const struct channel *channel, void *space, size_t size,
                                    size_t *got, struct failure *failure)
{
    ssize_t result = recv(channel->fd, space, size, 0);
    if (result > 0) {
        *got = (size_t)result;
        return READ_OK;
    }
    if (result < 0 && would_block())
        return READ_WOULD_BLOCK;
    bool in_handshake = channel->tls != NULL && !tls_is_verified(channel->tls);
    failure_set(failure, KNND_CONNECTION, "%s%s",
                result == 0 ? "the server closed it" : strerror(errno),
                in_handshake ? " during the TLS handshake" : "");
    return READ_FAILED;
}

static enum read_result read_tls(struct channel *channel, uint8_t *space, size_t size, size_t *got,
                                 struct failure *failure)
{
    struct tls *tls = channel->tls;
    if (!tls_has_input(tls)) {
        char *input;
        size_t room = tls_input_space(tls, &input), came;
        enum read_result result = read_socket(channel, input, room, &came, failure);
        if (result != READ_OK)
            return result;
        tls_input_commit(tls, came);
    }
    if (tls_read(tls, space, size, got, failure))
        return READ_OK;
    flush_tls(channel); /* sends the alert that tells the server why */
    return READ_FAILED;
}

enum read_result channel_read(struct channel *channel, struct failure *failure)
{
    size_t size, got = 0;
    uint8_t *space = frame_reader_space(&channel->reader, &size);
    if (space == NULL) {
        failure_set(failure, KNND_NO_MEMORY, "out of memory");
        return READ_FAILED;
    }
    enum read_result result = channel->tls != NULL
                                  ? read_tls(channel, space, size, &got, failure)
                                  : read_socket(channel, space, size, &got, failure);
    frame_reader_commit(&channel->reader, got);
    return result;
}
