#include "daemon/service/session.h"

#include <sys/param.h>

#include "daemon/service/reply.h"
#include "proto/util/clock.h"

/* What any open request counts for in the backlog, which so bounds their number too. */
#define REQUEST_COST ((size_t)16 << 10)

void session_send(struct session *session, struct frame *frame)
{
    session->peer->send(session->peer, frame);
}

void session_send_error(struct session *session, uint64_t id, const struct error *error)
{
    session->desk->service->counters.failed_requests++;
    session_send(session, reply_error(id, error));
}

/* ---- Tasks ---- */

static struct task *task_at(struct list *link)
{
    return CONTAINER_OF(link, struct task, in_session);
}

struct task *session_find(struct list *tasks, uint64_t id)
{
    LIST_EACH (link, tasks) {
        if (id != 0 && (task_at(link)->id == id || task_at(link)->upload_id == id))
            return task_at(link);
    }
    return NULL;
}

static void dispatch(struct task *task)
{
    task->away = true;
    task->mailbox->away++;
    task->kind->depart(task);
    task->session->promised += task->promise;
}

static void welcome_home(struct task *task)
{
    task->away = false;
    task->mailbox->away--;
}

void session_open_task(struct session *session, struct task *task, uint64_t id, uint32_t timeout_ms)
{
    task->id = id;
    task->cost += REQUEST_COST;
    task->session = session;
    task->mailbox = &session->desk->mailbox;
    task->deadline = NEVER;
    if (timeout_ms > 0)
        task->deadline = session->desk->service->now() + timeout_ms * MILLISECOND;
    list_init(&task->link);
    list_append(&session->open, &task->in_session);

    session->cost += task->cost;
    session->deadline = MIN(session->deadline, task->deadline);
    session->desk->open_requests++;
    dispatch(task);
}

/* The one way that an open task ends, answered or not. */
static void close_task(struct session *session, struct task *task)
{
    list_remove(&task->in_session);
    task->session = NULL;
    session->cost -= task->cost;
    session->promised -= task->away ? task->promise : 0;
    session->desk->open_requests--;

    if (!task->away)
        list_remove(&task->link);
    else if (task->kind->recall(task))
        welcome_home(task);
    else
        return; /* sessions_deliver() will find it unwanted */
    task->kind->destroy(task);
}

void session_fail_task(struct session *session, struct task *task, const struct error *error)
{
    session_send_error(session, task->id, error);
    close_task(session, task);
}

void session_discard_upload(struct task *upload)
{
    list_remove(&upload->in_session);
    upload->kind->destroy(upload);
}

static void resume_stalled(struct session *session)
{
    LIST_EACH (link, &session->stalled) {
        if (*session->peer->unsent + session->promised >=
            session->desk->service->options.max_backlog)
            return;
        list_remove(link);
        dispatch(CONTAINER_OF(link, struct task, link));
    }
}

void sessions_deliver(struct desk *desk)
{
    struct list tasks;
    list_init(&tasks);
    mailbox_collect(&desk->mailbox, &tasks);
    LIST_EACH (link, &tasks) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        struct session *session = task->session;
        list_remove(link);
        welcome_home(task);
        if (session == NULL) {
            task->kind->destroy(task);
            continue;
        }
        session->promised -= task->promise;
        struct frame *reply;
        enum progress progress = task->kind->arrive(task, &reply);
        if (progress != PROGRESS_SILENT)
            session_send(session, reply);
        if (progress != PROGRESS_DONE) {
            list_append(&session->stalled, link);
            resume_stalled(session);
        } else {
            close_task(session, task);
        }
    }
}

static void expire(struct session *session, uint64_t now)
{
    static const struct error late = {ERROR_DEADLINE, "the request's deadline passed"};
    session->deadline = NEVER;
    LIST_EACH (link, &session->open) {
        struct task *task = task_at(link);
        if (task->deadline <= now)
            session_fail_task(session, task, &late);
        else
            session->deadline = MIN(session->deadline, task->deadline);
    }
}

void session_advance(struct session *session)
{
    if (session->deadline != NEVER) {
        uint64_t now = session->desk->service->now();
        if (session->deadline <= now)
            expire(session, now);
    }
    resume_stalled(session);
}

/* ---- The session ---- */

void session_init(struct session *session, struct desk *desk, struct peer *peer)
{
    *session = (struct session){.desk = desk, .peer = peer, .deadline = NEVER};
    line_init(&session->line);
    list_init(&session->uploads);
    list_init(&session->open);
    list_init(&session->stalled);
    desk->service->counters.connections++;
}

/* Not by their sum: a long reply keeps `unsent` just under the limit, and a Cancel must get in. */
bool session_is_saturated(const struct session *session)
{
    return MAX(session->cost, *session->peer->unsent) >=
           session->desk->service->options.max_backlog;
}

void session_close(struct session *session)
{
    LIST_EACH (link, &session->open)
        close_task(session, task_at(link));
    LIST_EACH (link, &session->uploads)
        session_discard_upload(task_at(link));
    session->desk->service->counters.connections--;
}
