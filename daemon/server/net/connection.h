/* A client's connection: it turns the bytes of a socket into frames for a session, and writes the
 * replies back. It lives on one loop. */
#ifndef DAEMON_SERVER_NET_CONNECTION_H
#define DAEMON_SERVER_NET_CONNECTION_H

#include <uv.h>

#include "daemon/server/access.h"
#include "daemon/server/net/stream.h"
#include "daemon/server/net/user_check.h"
#include "daemon/server/session.h"
#include "proto/frame.h"

/* The frames that wait to be written. */
struct write_queue {
    struct frame *frames, **end;
    size_t written;  /* bytes of the first frame */
    size_t memory;   /* bytes that the frames take */
    bool is_blocked; /* until the socket is writable again */
};

/* What the server may be waiting for. Each has a timeout. */
enum wait {
    WAIT_HELLO, /* the client's handshake and greeting */
    WAIT_USER,  /* the name service to say who the client is */
    WAIT_FRAME, /* the rest of a frame */
    WAIT_WRITE, /* the client to read */
    WAIT_IDLE,  /* any traffic */
    WAITS,
};

/* An accepted socket on its way to a loop. */
struct accepted_socket {
    struct list link;
    int fd;
    bool is_tcp;
    bool is_restricted; /* the permissions of its Unix socket let it in, and would not let all */
    SSL_CTX *tls;       /* a reference, or NULL */
    char name[CLIENT_NAME_SIZE];
};

/* The connections of one loop. */
struct connections {
    struct loop_context *context;
    struct list all;
    struct list pending;       /* those that connection_process() has work for */
    struct frame_reader spare; /* a buffer for whichever reads next: an idle one holds none */
    atomic_uint count;         /* raised by the thread that sends a socket this way */
    struct user_checker user_checker;
};

struct connection {
    uv_poll_t poll;
    uv_timer_t timer;
    struct connections *group;
    struct list in_all, in_pending;

    enum {
        CONNECTION_OPEN,
        CONNECTION_LINGERING, /* the session is closed; its last replies are being written */
        CONNECTION_CLOSING,   /* libuv has yet to hand back the handles */
    } state;
    bool is_tcp, is_restricted; /* as in struct accepted_socket */
    bool is_reading;
    bool has_yielded; /* its turn ended with requests still in its buffer */
    bool is_broken;   /* a reply was lost, so nothing after it can be trusted */
    bool read_eof, sent_eof;
    int events;              /* the events that the poll is set for */
    int handles;             /* libuv handles not yet closed */
    uint64_t timer_deadline; /* the time that the timer is set for */
    uint64_t last_read;      /* when the client last sent anything */
    uint64_t linger_end;     /* when lingering ends */
    bool is_draining;
    size_t drain_bytes; /* bytes that arrived before the drain, and are unread */

    struct stream stream;
    struct frame_reader reader; /* it has a buffer only while it needs one */
    size_t reader_load;         /* the bytes of that which count toward the core's load */
    struct write_queue write_queue;
    uint64_t waiting_since[WAITS]; /* NEVER, unless that wait is under way */
    struct user_check user_check;
    struct session session;
    struct peer peer;
};

/* Takes the socket and its TLS reference, and closes them if the client cannot be served. */
void connection_open(struct connections *group, uv_loop_t *loop,
                     const struct accepted_socket *accepted);

/* Does all the work that a pending connection has, so that many replies share a system call. */
void connection_process(struct connection *connection, uint64_t now);

/* Admits or refuses the connections whose users have been looked up. */
void connections_finish_user_checks(struct connections *group);

/* Checks the connection against its loop's new policy. */
void connection_apply_policy(struct connection *connection);

/* Serves the requests that have arrived, and then closes. */
void connection_drain(struct connection *connection);

/* The loop must run on for its memory to be freed. */
void connection_close(struct connection *connection);

#endif
