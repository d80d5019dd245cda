/* A channel is a non-blocking socket that carries frames, in the clear or through TLS, with a queue
 * of frames to write. It does not look inside them. */
#ifndef CLIENT_LIB_CHANNEL_H
#define CLIENT_LIB_CHANNEL_H

#include "client/lib/tls.h"
#include "proto/frame.h"

struct channel {
    int fd;          /* -1 while closed */
    struct tls *tls; /* or NULL; the channel owns both */
    struct frame_reader reader;
    struct frame *queued, **queue_end;
    const struct frame *secret; /* a queued frame that is wiped when it leaves the queue */
    size_t written;             /* bytes of the first queued frame */
    size_t unsent;              /* bytes of all queued frames */
};

void channel_init(struct channel *channel);

/* Drops whatever is queued. The channel can be used again. */
void channel_close(struct channel *channel);

/* Packs a message into a frame and queues it. Returns false if memory is short. */
bool channel_queue(struct channel *channel, const ProtobufCMessage *message, bool is_secret);

/* Writes what the socket takes. Returns false if the socket is dead; the next read says why. */
bool channel_flush(struct channel *channel);

/* Whether a flush has something to write. */
bool channel_has_output(const struct channel *channel);

enum read_result {
    READ_WOULD_BLOCK,
    READ_OK, /* the reader may have frames */
    READ_FAILED,
};

/* Reads once into the reader. */
enum read_result channel_read(struct channel *channel, struct failure *failure);

/* Whether TLS holds input that polling the socket would not show. */
static inline bool channel_has_input(const struct channel *channel)
{
    return channel->tls != NULL && tls_has_input(channel->tls);
}

#endif
