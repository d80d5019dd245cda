/* A connection's buffer for frames that are arriving. It has one only while it needs one, and a
 * large one counts toward the service's load. */
#ifndef DAEMON_SERVER_NET_CONNECTION_H
#define DAEMON_SERVER_NET_CONNECTION_H

#include "daemon/server/access.h"
#include "daemon/server/net/stream.h"
#include "daemon/server/net/user_check.h"
#include "daemon/server/session.h"
#include "proto/frame.h"
#include <uv.h>

struct read_buffer {
    struct frame_reader reader;
    size_t counted;
};

/* As frame_reader_space(). It first takes any `spare` buffer, if it has none. */
uint8_t *read_buffer_space(struct read_buffer *read_buffer, struct loop_context *context,
                           struct frame_reader *spare, size_t *size, struct error *error);

/* After reading: gives up a buffer that holds nothing, to `spare`. */
void read_buffer_release(struct read_buffer *read_buffer, struct loop_context *context,
                         struct frame_reader *spare);

void read_buffer_clear(struct read_buffer *read_buffer, struct loop_context *context);

/* A connection's frames on their way to its stream. */

struct write_queue {
    struct frame *frames, **end;
    size_t written;  /* of the first */
    size_t memory;   /* that they take */
    bool is_blocked; /* until its owner hears that the socket has room */
};

void write_queue_init(struct write_queue *write_queue);

/* Takes the frame. */
void write_queue_add(struct write_queue *write_queue, struct frame *frame);

static inline bool write_queue_can_write(const struct write_queue *write_queue)
{
    return write_queue->frames != NULL && !write_queue->is_blocked;
}

/* Writes many frames at once, stopping when they pass `bytes`. Returns as stream_write(). */
ssize_t write_queue_write(struct write_queue *write_queue, struct stream *stream, size_t bytes);

/* Frees what was never written. */
void write_queue_clear(struct write_queue *write_queue);

/* How long the server waits for a client that does not do its part. */

enum wait {
    WAIT_HELLO, /* for its handshake and greeting */
    WAIT_USER,  /* for the name service to say who it is */
    WAIT_FRAME, /* for the rest of a frame */
    WAIT_WRITE, /* for it to read */
    WAIT_IDLE,  /* for anything at all */
    WAITS,
};

struct timeouts {
    uint64_t since[WAITS]; /* NEVER while it is not waiting for that */
};

void timeouts_init(struct timeouts *timeouts);

/* Starts that wait, unless it is under way; or ends it. */
void timeouts_set(struct timeouts *timeouts, enum wait wait, bool is_waiting, uint64_t now);

/* The client has done its part. */
void timeouts_end(struct timeouts *timeouts, enum wait wait);

/* When the first wait runs out, or NEVER. If that is no later than `now`, the error says which. */
uint64_t timeouts_deadline(const struct timeouts *timeouts, const struct limits *limits,
                           uint64_t now, struct error *error);

/* An accepted socket: bytes to frames to a session, and back. It lives on one loop. */

/* An accepted socket on its way to a loop. */
struct accepted_socket {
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
    bool is_tcp, is_restricted; /* as it arrived */
    bool is_reading;
    bool is_broken; /* a reply was lost, so nothing after it can be trusted */
    bool read_eof, sent_eof;
    int events;              /* that the poll is set for */
    int handles;             /* not yet closed */
    uint64_t timer_deadline; /* the time that the timer is set for */
    uint64_t last_read;      /* when the client last sent anything */
    uint64_t linger_end;     /* when lingering ends */
    bool is_draining;
    size_t drain_bytes; /* while draining: the bytes that had arrived before, and have yet to be
                           read */

    struct stream stream;
    struct read_buffer read_buffer;
    struct write_queue write_queue;
    struct timeouts timeouts;
    struct user_check user_check;
    struct session session;
    struct peer peer;
};

/* Takes the arrival's socket and reference, and closes them if the client cannot be served. */
void connection_open(struct connections *group, uv_loop_t *loop,
                     const struct accepted_socket *accepted);

/* Does what has gathered for one that is stirred: its replies go many to a system call. */
void connection_process(struct connection *connection, uint64_t now);

/* Admits or dismisses those whose users have been looked up. */
void connections_finish_user_checks(struct connections *group);

/* The loop has a new policy. */
void connection_apply_policy(struct connection *connection);

/* Serves the requests that have arrived, and then closes. */
void connection_drain(struct connection *connection);

/* The loop must run on for its memory to be freed. */
void connection_close(struct connection *connection);

#endif
