/* One client's conversation: requests in, reply frames out. It lives on one loop, never blocks,
 * and knows no socket. */
#ifndef DAEMON_SERVICE_SESSION_H
#define DAEMON_SERVICE_SESSION_H

#include "daemon/service/service.h"
#include "daemon/service/task.h"
#include "proto/frame.h"

/* Where replies go. */
struct peer {
    /* Takes the frame, and must not call back into the session. NULL means that memory was short:
     * the conversation has a hole, and the peer must close it. */
    void (*send)(struct peer *peer, struct frame *frame);
    size_t unsent; /* the memory of its frames; the peer keeps it true */
};

struct session {
    struct service *service;
    struct mailbox *mailbox;
    struct peer *peer;
    bool greeted;
    uint64_t highest_id;
    struct line line;
    struct list uploads; /* tasks that await their commit */
    struct list open;    /* tasks that owe a reply */
    struct list stalled; /* of those, the ones that wait for the peer to read */
    uint64_t cost;       /* of the open ones */
    uint64_t deadline;   /* no open task's is earlier */
};

/* All three are borrowed until session_close(). */
void session_init(struct session *session, struct service *service, struct mailbox *mailbox,
                  struct peer *peer);

/* Handles one frame's message, which is not borrowed. Returns false if the client broke the
 * protocol: it has been told, and the peer must close. */
bool session_receive(struct session *session, const uint8_t *message, size_t size);

/* Tells the client why its connection is about to close. */
void session_complain(struct session *session, const struct error *error);

/* While true, the peer must hand over no more requests. */
bool session_is_saturated(const struct session *session);

/* Call it when `unsent` has shrunk, and when `deadline` has come. */
void session_advance(struct session *session);

/* Abandons all its requests; nothing more is sent. Tasks that are away are freed when they return,
 * so the mailbox must be collected until it has none away. */
void session_close(struct session *session);

/* Replies for the tasks that have come home to this loop. */
void sessions_deliver(struct mailbox *mailbox);

#endif
