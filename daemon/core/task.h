/* A task is a request that other threads work on: a search, a commit or a drop. It writes its
 * results to a sink, and returns to its event loop through a mailbox.
 *
 * A task is either idle on its loop, or in flight with exactly one holder: the batcher, a device
 * worker, a builder, the commit thread, the compile queue or the mailbox. Only the loop frees it,
 * and never while it is in flight. */
#ifndef DAEMON_CORE_TASK_H
#define DAEMON_CORE_TASK_H

#include <pthread.h>
#include <stdint.h>

#include "base/list.h"
#include "daemon/core/counters.h"
#include "daemon/core/region.h"
#include "daemon/engine/placement.h"

/* ---- Sinks ---- */

/* A reply as the client will get it. It is one allocation, which is opaque to the core. */
struct frame;

/* The protocol that a client speaks. A frame is NULL if memory is short. */
struct front {
    /* An id of 0 is about the whole connection. */
    struct frame *(*encode_error)(uint64_t id, const struct error *error);
    /* A search writes on a device worker, into a frame that its loop has reserved, because malloc
     * is slow to free another thread's. This makes one for a result with so many bytes of arrays,
     * and sets `size` to what it counts for. If the room is sure to hold the arrays, the frame has
     * no space for them: until the result is written, only they may take from the room. */
    struct frame *(*reserve)(struct room room, size_t array_bytes, size_t *size);
};

/* Where a request's results go. The front that decoded the request makes it, and alone knows what
 * they look like to the client. */
struct sink {
    const struct front *front;
    uint64_t request_id;
    /* Encodes one result, of the type that the request's spec names. The result is borrowed. */
    void (*write)(struct sink *sink, const void *result, bool more);
    struct frame *frame; /* reserved or unsent; the session sends or frees it */
    struct room room;    /* takes the arrays of a result in place of the frame, if all fit */
};

/* ---- Tasks ---- */

enum progress {
    PROGRESS_SILENT, /* there is no reply yet, and the task must be submitted again */
    PROGRESS_MORE,   /* the sink has a reply, and the task must be submitted again */
    PROGRESS_DONE,   /* the sink has the last reply */
};

struct task {
    const struct task_ops *ops;
    struct sink sink;
    size_t cost;             /* the bytes that it counts for in its client's backlog */
    size_t reserved_bytes;   /* for the reply that it will bring; set by submit() */
    uint64_t work;           /* queries x k */
    const char *index_name;  /* of a search, for the log */
    bool is_streamed;        /* it searches a streamed index */
    bool is_irrevocable;     /* no deadline or Cancel may end it, as its change will take effect */
    enum progress progress;  /* since it was last submitted */
    enum error_code outcome; /* set by the time that it is done */
    struct mailbox *mailbox;
    struct list link; /* in whatever queue it waits in */

    /* Only the session uses these. */
    struct session *session; /* NULL once nobody wants the answer */
    struct list in_session;
    uint64_t upload_id; /* a commit answers to its upload's id too; else 0 */
    uint64_t opened, deadline;
    const struct error *failure; /* that ends it when it next returns; or NULL */
    bool in_flight;
};

/* All are called on the task's loop. */
struct task_ops {
    enum request_kind kind;
    /* Hands the task to other threads, one of which will post it to its mailbox. */
    void (*submit)(struct task *task);
    /* Takes the task back and returns true, or else asks that it be posted soon. May be NULL. */
    bool (*cancel)(struct task *task);
    void (*destroy)(struct task *task);
    /* The devices that could keep it in flight for ever, were they to hang. May be NULL. */
    device_set (*devices_awaited)(struct task *task);
};

/* Writes a result to the sink, at most once before the task is next posted. */
static inline void task_reply(struct task *task, const void *result, bool more)
{
    task->progress = more ? PROGRESS_MORE : PROGRESS_DONE;
    task->sink.write(&task->sink, result, more);
}

/* Makes an error the task's outcome, and its last reply. */
void task_fail(struct task *task, const struct error *error);

/* ---- Mailboxes ---- */

/* One loop's queue of the tasks that other threads have finished with. */
struct mailbox {
    pthread_mutex_t lock;
    struct list posted;
    void (*wake)(struct mailbox *mailbox); /* from any thread: makes the loop collect */
    size_t in_flight;                      /* tasks; for the loop alone to use */
};

void mailbox_init(struct mailbox *mailbox, void (*wake)(struct mailbox *mailbox));

/* Moves the posted tasks to `tasks`. */
void mailbox_collect(struct mailbox *mailbox, struct list *tasks);

/* Returns a task to its loop. The calling thread must not touch it again. */
void task_post(struct task *task);

/* Like task_post(), but the task may wait in a list for completions_post(). Tasks for the same loop
 * then share one lock and one wake-up. */
void completions_add(struct list *completions, struct task *task);
void completions_post(struct list *completions);

#endif
