/* What the sessions of one loop share, so that a request touches nothing that other threads write.
 * Only that loop may use it. */
#ifndef DAEMON_SERVER_SESSION_H
#define DAEMON_SERVER_SESSION_H

#include "daemon/core/core.h"
#include "daemon/core/task.h"
#include "proto/arena.h"
#include "proto/frame.h"

/* A loop keeps a buffer for its next request, unless that has grown beyond this. */
#define KEPT_BYTES ((size_t)4 << 20)

struct loop_context {
    struct core *core;
    struct counters *counters;
    struct mailbox mailbox;
    struct arena arena; /* of the request in hand */
    struct list index_refs;
    const struct error *outage; /* why whatever needs the device is refused for now; or NULL */

    /* Gathered for loop_context_flush(). The last two are changes to the service's load, and may
     * wrap. */
    struct list items;
    uint64_t queued, work;

    struct access_policy policy;
};

/* It is that of the service's `nth` loop. The policy is copied. */
void loop_context_init(struct loop_context *context, struct core *core, unsigned nth,
                       const struct access_policy *policy, void (*wake)(struct mailbox *mailbox));

/* Both are changes, and may wrap. Other loops hear at once only of a large rise in `queued`. */
void loop_context_add_load(struct loop_context *context, uint64_t queued, uint64_t work);

/* Passes on what has gathered. Call it before each poll. */
void loop_context_flush(struct loop_context *context);

/* These are about all loops together. */
static inline bool loop_context_has_full_queue(const struct loop_context *context)
{
    return context->core->load.queued + context->queued >= context->policy.limits.max_queue;
}

static inline bool loop_context_has_half_full_queue(const struct loop_context *context)
{
    return context->core->load.queued + context->queued >= context->policy.limits.max_queue / 2;
}

static inline bool loop_context_has_full_work(const struct loop_context *context)
{
    return context->core->load.work + context->work >= context->policy.limits.max_work;
}

/* It must have no session, and no task away. */
void loop_context_clear(struct loop_context *context);

/* One client's conversation: its open requests, and where their replies go. It lives on one loop,
 * never blocks, and knows no socket. */

/* Where replies go. */
struct peer {
    /* Takes the frame, and must not call back into the session. NULL means that memory was short:
     * the conversation has a hole, and the peer must close it. */
    void (*send)(struct peer *peer, struct frame *frame);
    const size_t *unsent; /* the memory of its frames */
    char name[CLIENT_NAME_SIZE];
};

struct session {
    struct loop_context *context;
    struct peer *peer;
    enum role role; /* none until its greeting is accepted */
    struct credential credential;
    struct owner_id kept; /* the owner that it keeps alive, if any: then it may idle for ever */
    uint32_t max_frame;   /* for its next request */
    bool is_ending;       /* the server is stopping, so it may open no more tasks */
    bool is_dropping;     /* what follows a drop must see its effect, and so waits */
    uint64_t highest_id;
    struct client_queues queues;
    struct list uploads;     /* tasks that await their commit */
    struct list open;        /* tasks that owe a reply */
    struct list stalled;     /* of those, the ones that wait for the peer to read */
    uint64_t cost, work;     /* of the open ones */
    uint64_t streamed;       /* of that cost, the part of those that search streamed indexes */
    uint64_t reserved_bytes; /* by those that are away */
    uint64_t deadline;       /* no open task's is earlier */
    struct {
        uint64_t queued, work;
    } counted; /* its part of the service's load */
};

/* Both are borrowed until session_close(). */
void session_init(struct session *session, struct loop_context *context, struct peer *peer);

/* Tells the client why its connection is about to close. */
void session_dismiss(struct session *session, const struct error *error);

/* Fails every open request that can be ended. */
void session_fail_all(struct session *session, const struct error *error);

/* Fails those that wait for any of these devices, and so cannot be given to another. */
void session_give_up_on(struct session *session, device_set hung);

/* While true, the peer must hand over no more requests. */
bool session_is_saturated(const struct session *session);

/* Call it when `unsent` has shrunk, and when `deadline` has come. */
void session_advance(struct session *session, uint64_t now);

/* Abandons all its requests; nothing more is sent. Tasks that are away are freed when they return,
 * so the mailbox must be collected until it has none away. */
void session_close(struct session *session);

/* What is unsent counts toward the load even after that. Call this once it is freed. */
void session_account(struct session *session);

/* Replies for the tasks that have come home to this loop. */
void sessions_deliver(struct loop_context *context);

/* ---- For requests ---- */

void session_send(struct session *session, struct frame *frame);

/* Creates the owner, unless it is NO_OWNER, and removes any other that the session kept alive. */
bool session_keep_alive(struct session *session, struct owner_id owner, struct error *error);

/* Of `open` or `uploads`: the task that answers to this id, or NULL. */
struct task *session_find(struct list *tasks, uint64_t id);

/* Takes the task, and sends it on its way. A `timeout_ms` of 0 is none. */
void session_open_task(struct session *session, struct task *task, uint64_t id,
                       uint32_t timeout_ms);

/* Does nothing if the task is irrevocable. */
void session_fail_task(struct session *session, struct task *task, const struct error *error);
void session_discard_upload(struct task *upload);

#endif
