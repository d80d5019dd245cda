/* A request that outlives its frame, and the mailbox that brings it back to its loop.
 *
 * A task is always in exactly one place: at home on its session's loop, or away with the batcher,
 * a worker, a builder, the clerk, the fitter or the mailbox. Only the loop frees it, and never
 * while it is away. */
#ifndef DAEMON_CORE_TASK_H
#define DAEMON_CORE_TASK_H

#include <pthread.h>
#include <stdint.h>

#include "base/list.h"
#include "daemon/core/counters.h"
#include "daemon/engine/placement.h"

struct frame;
struct task;

enum progress {
    PROGRESS_DONE,
    PROGRESS_MORE,   /* it must depart again */
    PROGRESS_SILENT, /* likewise, and it has no reply yet */
};

/* All are called on the loop. */
struct task_ops {
    enum request_kind kind;
    /* Hands the task to other threads, one of which will post it to its mailbox. */
    void (*submit)(struct task *task);
    /* Takes it back at once and returns true, or else asks that it be posted soon. */
    bool (*cancel)(struct task *task);
    /* After it was posted: sets its next reply, which is NULL if memory is short. */
    enum progress (*complete)(struct task *task, struct frame **reply);
    void (*destroy)(struct task *task);
    /* While it is away: the devices that could keep it for ever. It may be NULL. */
    device_set (*devices_awaited)(struct task *task);
};

struct task {
    const struct task_ops *kind;
    uint64_t id;
    uint64_t upload_id;      /* a commit answers to its upload's id too; else 0 */
    size_t cost;             /* the bytes that it counts for in its client's backlog */
    size_t reserved_bytes;   /* set as it departs: the most bytes of the reply that it will bring */
    uint64_t work;           /* queries x k */
    const char *subject;     /* a search's index, for the log */
    bool is_streamed;        /* it searches a streamed index */
    bool is_irrevocable;     /* no deadline or Cancel may end it, as its change will take effect */
    enum error_code outcome; /* set by the time that it is done */
    struct mailbox *mailbox;
    struct list link; /* in whatever queue it waits in */

    /* The session's own. */
    struct session *session; /* NULL once nobody wants the answer */
    struct list in_session;
    uint64_t opened, deadline;
    bool in_flight;
};

/* One for each loop. */
struct mailbox {
    pthread_mutex_t lock;
    struct list posted;
    void (*wake)(struct mailbox *mailbox); /* from any thread: makes the loop collect */
    size_t in_flight;                      /* tasks; for the loop alone to use */
};

void mailbox_init(struct mailbox *mailbox, void (*wake)(struct mailbox *mailbox));

/* From any thread, which must not touch the task again. */
void task_post(struct task *task);

/* Tasks on their way home, which share a lock and a wake if they are for the same loop. */
struct completion_batch {
    struct list tasks;
};

void completions_init(struct completion_batch *completions);

/* Like task_post(), but the task may stay in the parcel until completions_post(). */
void completions_add(struct completion_batch *completions, struct task *task);
void completions_post(struct completion_batch *completions);

/* Moves the posted tasks to `tasks`. */
void mailbox_collect(struct mailbox *mailbox, struct list *tasks);

#endif
