/* An accepted socket: bytes to frames to a session, and back. It lives on one loop. */
#ifndef DAEMON_NET_CONNECTION_H
#define DAEMON_NET_CONNECTION_H

#include <uv.h>

#include "daemon/net/intake.h"
#include "daemon/net/outbox.h"
#include "daemon/net/patience.h"
#include "daemon/net/user_check.h"
#include "daemon/server/session.h"

/* An accepted socket on its way to a loop. */
struct arrival {
    struct list link;
    int fd;
    bool is_tcp;
    bool is_restricted; /* the permissions of its Unix socket let it in, and would not let all */
    SSL_CTX *tls;       /* a reference, or NULL */
    char name[CLIENT_NAME_SIZE];
};

/* Those of one loop. */
struct connections {
    struct loop_context *context;
    struct list all;
    struct list stirred;       /* those that connection_attend() has work for */
    struct frame_reader spare; /* a buffer for whichever reads next: an idle one holds none */
    atomic_uint count;         /* raised by the thread that sends a socket this way */
    struct user_checker user_checker;
};

struct connection {
    uv_poll_t poll;
    uv_timer_t timer;
    struct connections *group;
    struct list in_all, in_stirred;

    enum {
        CONNECTION_OPEN,
        CONNECTION_LINGERING, /* the session is closed; its last replies are being written */
        CONNECTION_CLOSING,   /* libuv has yet to hand back the handles */
    } state;
    bool is_tcp, is_restricted; /* as it arrived */
    bool is_reading;
    bool is_broken; /* a reply was lost, so nothing after it can be trusted */
    bool heard_end, said_end;
    int events;       /* that the poll is set for */
    int handles;      /* not yet closed */
    uint64_t timed;   /* the time that the timer is set for */
    uint64_t heard;   /* when the client last sent anything */
    uint64_t goodbye; /* when lingering ends */
    bool is_draining;
    size_t owed; /* while draining: the bytes that had arrived before, and have yet to be read */

    struct stream stream;
    struct intake intake;
    struct outbox outbox;
    struct patience patience;
    struct user_check user_check;
    struct session session;
    struct peer peer;
};

/* Takes the arrival's socket and reference, and closes them if the client cannot be served. */
void connection_open(struct connections *group, uv_loop_t *loop, const struct arrival *arrival);

/* Does what has gathered for one that is stirred: its replies go many to a system call. */
void connection_attend(struct connection *connection, uint64_t now);

/* Admits or dismisses those whose users have been looked up. */
void connections_finish_user_checks(struct connections *group);

/* The loop has a new policy. */
void connection_review(struct connection *connection);

/* Serves the requests that have arrived, and then closes. */
void connection_drain(struct connection *connection);

/* The loop must run on for its memory to be freed. */
void connection_close(struct connection *connection);

#endif
