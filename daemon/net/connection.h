/* Accepted sockets: bytes to frames to a session, and back. */
#ifndef DAEMON_NET_CONNECTION_H
#define DAEMON_NET_CONNECTION_H

#include <uv.h>

#include "daemon/service/session.h"

union socket {
    uv_handle_t handle;
    uv_stream_t stream;
    uv_tcp_t tcp;
    uv_pipe_t pipe;
};

static inline void socket_init(union socket *socket, uv_loop_t *loop, uv_handle_type type)
{
    if (type == UV_TCP)
        uv_tcp_init(loop, &socket->tcp);
    else
        uv_pipe_init(loop, &socket->pipe, 0);
}

/* Those of one loop. */
struct connections {
    struct desk *desk;
    struct list all;
    struct list stirred;       /* those that connections_attend() has work for */
    struct frame_reader spare; /* a buffer for whichever reads next: an idle one holds none */
    atomic_uint count;         /* raised by the thread that sends a socket this way */
};

void connections_init(struct connections *connections, struct desk *desk);

/* Takes the socket, and closes it if it cannot be served. */
void connections_open(struct connections *connections, uv_loop_t *loop, int fd,
                      uv_handle_type type);

/* Writes the replies that have gathered, many to a system call. Call it before each poll, which
 * must not sleep if any is still stirred. */
void connections_attend(struct connections *connections);

static inline bool connections_are_stirred(const struct connections *connections)
{
    return !list_empty(&connections->stirred);
}

/* The loop must run on for their memory to be freed, before connections_clear(). */
void connections_close(struct connections *connections);
void connections_clear(struct connections *connections);

#endif
