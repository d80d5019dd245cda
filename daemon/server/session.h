/* A session is one client's conversation: its open requests, what they count for against its
 * limits, and where their replies go. It lives on one event loop, never blocks, and knows no socket
 * and no message format. */
#ifndef DAEMON_SERVER_SESSION_H
#define DAEMON_SERVER_SESSION_H

#include "daemon/core/queries/search.h"
#include "daemon/server/access.h"
#include "proto/arena.h"
#include "proto/frame.h"
#include "proto/wire.h"

/* ---- Event loops ---- */

/* A loop keeps a buffer for its next request, unless that has grown beyond this. */
#define KEPT_BYTES ((size_t)4 << 20)

/* What the sessions of one loop share, so that a request touches nothing that other threads write.
 * Only that loop may use it. */
struct loop_context {
    struct core *core;
    struct counters *counters;
    struct mailbox mailbox;
    struct search_context searches;
    struct arena arena;         /* of the request in hand */
    const struct error *outage; /* why whatever needs a device is refused for now; or NULL */
    uint64_t queued, work;      /* changes to the core's load since the last flush; they may wrap */
    struct access_policy policy;
};

/* For the core's `nth` loop. Copies the policy. */
void loop_context_init(struct loop_context *context, struct core *core, unsigned nth,
                       const struct access_policy *policy, void (*wake)(struct mailbox *mailbox));

/* Passes the loop's new work and its changes of load to the core. Call it before each poll. */
void loop_context_flush(struct loop_context *context);

/* The loop must have no session, and no task in flight. */
void loop_context_clear(struct loop_context *context);

/* The queued bytes of all loops together, as far as this one knows it. */
static inline uint64_t total_queued(const struct loop_context *context)
{
    return context->core->load.queued + context->queued;
}

/* Sends the replies of the tasks that have returned to the loop's mailbox. */
void sessions_deliver(struct loop_context *context);

/* ---- Sessions ---- */

/* The connection that a session's replies go to. */
struct peer {
    /* Takes the frame, and must not call back into the session. NULL means that a reply cannot
     * be made, as when memory is short: the conversation has a hole, and the peer must close it. */
    void (*send)(struct peer *peer, struct frame *frame);
    const size_t *unsent; /* the memory of its frames */
    char name[CLIENT_NAME_SIZE];

    /* What the kernel calls the other end: its process on a Unix socket, or its port on loopback.
     * It is 0 for any other, which can have no region. */
    uint32_t local_id;
    /* Sends a copy of a region's file descriptor to the name that a Share gave, without waiting. */
    bool (*send_region)(const uint8_t name[WIRE_NAME_SIZE], int fd, struct error *error);
};

struct session {
    struct loop_context *context;
    struct peer *peer;
    const struct front *front;
    enum role role; /* none until its greeting is accepted */
    struct credential credential;
    struct owner_id kept; /* the owner that it keeps alive, if any: then it may idle for ever */
    uint32_t max_frame;   /* for its next request */
    bool is_ending;       /* the server is stopping, so it may open no more tasks */
    bool is_dropping;     /* what follows a drop must see its effect, and so waits */
    uint64_t highest_id;
    struct region *region; /* a reference, or NULL */
    size_t span_bytes;     /* that requests have read there, since the peer last set this to 0 */

    struct client_queues queues;
    struct list uploads;     /* tasks that await their commit */
    struct list open;        /* tasks that owe a reply */
    struct list stalled;     /* of those, the ones that wait for the peer to read */
    uint64_t cost, work;     /* of the open ones */
    uint64_t streamed;       /* of that cost, the part of those that search streamed indexes */
    uint64_t reserved_bytes; /* for the replies of those in flight */
    uint64_t deadline;       /* no open task's is earlier */
    struct {
        uint64_t queued, work;
    } counted; /* its part of the core's load */
};

/* All three are borrowed until session_close(). */
void session_init(struct session *session, struct loop_context *context, struct peer *peer,
                  const struct front *front);

/* While true, the peer must hand over no more requests. */
bool session_is_saturated(const struct session *session);

/* Ends overdue requests and resumes stalled ones. Call it when `unsent` has shrunk, and when
 * `deadline` has come. */
void session_advance(struct session *session, uint64_t now);

/* Fails every open request that can be ended. This and the next close the connection instead, if a
 * device may still write to a request's room. */
void session_fail_all(struct session *session, const struct error *error);

/* Fails the requests that wait for any of these devices, and so cannot be given to another. */
void session_give_up_on(struct session *session, device_set hung);

/* Tells the client why its connection is about to close. */
void session_dismiss(struct session *session, const struct error *error);

/* Abandons all its requests; nothing more is sent. Tasks in flight are freed when they return, so
 * the mailbox must be collected until it has none in flight. */
void session_close(struct session *session);

/* Brings the session's part of the load up to date. Unsent frames count even after session_close(),
 * so call this once they are freed. */
void session_account(struct session *session);

/* ---- For requests ---- */

void session_send(struct session *session, struct frame *frame);

/* Of `open` or `uploads`: the task that answers to this id, or NULL. */
struct task *session_find(struct list *tasks, uint64_t id);

/* Takes the task, and submits it. A `timeout_ms` of 0 is none. */
void session_open_task(struct session *session, struct task *task, struct sink sink,
                       uint32_t timeout_ms);

/* Does nothing if the task is irrevocable. A client reuses a room after the last reply, so a task
 * that may still write to one fails only when it returns: the error must be static. */
void session_fail_task(struct session *session, struct task *task, const struct error *error);

/* Does nothing unless the id is that of an upload that awaits its commit. */
void session_discard_upload(struct session *session, uint64_t id);

#endif
