/* A non-blocking socket that carries frames. Knows nothing of what they say. */
#ifndef CLIENT_LIB_CHANNEL_H
#define CLIENT_LIB_CHANNEL_H

#include "proto/frame.h"

struct channel {
    int fd; /* -1 while closed */
    struct frame_reader reader;
    struct frame *queued, **queue_end;
    size_t written; /* of the first queued frame */
    size_t unsent;
};

void channel_init(struct channel *channel);

/* Blocks until the deadline at most, once the host's name is looked up. Returns NULL, or a phrase
 * that says what went wrong. */
const char *channel_open(struct channel *channel, const char *address, uint64_t deadline);

/* Drops whatever is queued. The channel can be opened again. */
void channel_close(struct channel *channel);

/* Takes the frame. */
void channel_queue(struct channel *channel, struct frame *frame);

/* Writes what the socket takes. Returns 0 or an errno value. */
int channel_flush(struct channel *channel);

/* Reads once into the reader. Returns 0 if bytes came, EAGAIN if none are there, EPIPE at the end
 * of the stream, or another errno value. */
int channel_read(struct channel *channel);

#endif
