/* A non-blocking socket that carries frames, plainly or through TLS. Knows nothing of what they
 * say. */
#ifndef CLIENT_LIB_CHANNEL_H
#define CLIENT_LIB_CHANNEL_H

#include "client/lib/tls.h"
#include "proto/frame.h"

struct channel {
    int fd;          /* -1 while closed */
    struct tls *tls; /* or NULL; the channel owns both */
    struct frame_reader reader;
    struct frame *queued, **queue_end;
    const struct frame *secret; /* a queued one that is to be wiped */
    size_t written;             /* of the first queued frame */
    size_t unsent;
};

void channel_init(struct channel *channel);

/* Drops whatever is queued. The channel can be used again. */
void channel_close(struct channel *channel);

/* Takes the frame. */
bool channel_queue(struct channel *channel, const ProtobufCMessage *message, bool is_secret);

/* Writes what the socket takes. Returns false if it is dead, which reading will then find. */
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

/* Whether it has more to read than the socket will announce. */
static inline bool channel_has_input(const struct channel *channel)
{
    return channel->tls != NULL && tls_has_input(channel->tls);
}

#endif
