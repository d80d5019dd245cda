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

/* Those of one loop. */
struct connections {
    struct service *service;
    struct mailbox *mailbox;
    struct list all;
    struct list stirred; /* those that connections_attend() has work for */
};

void connections_init(struct connections *connections, struct service *service,
                      struct mailbox *mailbox);

/* Takes the listener's pending client. Returns false, leaving it pending, if memory is short. */
bool connections_accept(struct connections *connections, uv_stream_t *listener);

/* Writes the replies that have gathered, many to a system call. Call it before each poll. */
void connections_attend(struct connections *connections);

/* The loop must run on for their memory to be freed. */
void connections_close(struct connections *connections);

#endif
