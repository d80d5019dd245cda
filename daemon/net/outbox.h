/* A connection's frames on their way to its stream. */
#ifndef DAEMON_NET_OUTBOX_H
#define DAEMON_NET_OUTBOX_H

#include "daemon/net/stream.h"
#include "proto/frame.h"

struct outbox {
    struct frame *frames, **end;
    size_t written; /* of the first */
    size_t memory;  /* that they take */
    bool is_stuck;  /* until its owner hears that the socket has room */
};

void outbox_init(struct outbox *outbox);

/* Takes the frame. */
void outbox_add(struct outbox *outbox, struct frame *frame);

static inline bool outbox_can_write(const struct outbox *outbox)
{
    return outbox->frames != NULL && !outbox->is_stuck;
}

/* Writes many frames at once, stopping when they pass `bytes`. Returns as stream_write(). */
ssize_t outbox_write(struct outbox *outbox, struct stream *stream, size_t bytes);

/* Frees what was never written. */
void outbox_clear(struct outbox *outbox);

#endif
