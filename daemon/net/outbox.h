/* A connection's frames on their way to its socket. */
#ifndef DAEMON_NET_OUTBOX_H
#define DAEMON_NET_OUTBOX_H

#include <uv.h>

#include "proto/frame.h"

struct outbox {
    struct frame *frames, **end;
    size_t memory;  /* that they take */
    unsigned stuck; /* how many of the first wait in libuv for the socket to have room */
    uv_write_t request;
};

void outbox_init(struct outbox *outbox);

/* Takes the frame. */
void outbox_add(struct outbox *outbox, struct frame *frame);

/* Whether outbox_write() would do anything. */
static inline bool outbox_can_write(const struct outbox *outbox)
{
    return outbox->frames != NULL && outbox->stuck == 0;
}

/* Writes whole frames in one system call, stopping once they pass `bytes`. If some get stuck,
 * `on_unstuck` follows, and must call outbox_unstick(). Returns false if the socket failed. */
bool outbox_write(struct outbox *outbox, uv_stream_t *stream, size_t bytes, uv_write_cb on_unstuck);
void outbox_unstick(struct outbox *outbox);

/* Frees what was never written, once the stream is closed. */
void outbox_clear(struct outbox *outbox);

#endif
