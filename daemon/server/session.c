#include "daemon/server/session.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"

/* How many queued bytes a loop may keep the others unaware of. */
#define MAX_UNPUBLISHED (1 << 20)
/* What any open request counts for in the backlog, which so bounds their number too. */
#define REQUEST_COST ((size_t)16 << 10)
/* What a client may leave unread while the server's queue is full. */
#define MIN_BACKLOG ((size_t)16 << 10)
/* A streamed index takes about as long over many searches as over few. So while the server has
 * memory to spare, their cost is divided by this for their client's limit. */
#define STREAMED_DIVISOR 4
/* A reply with more unused room than this is trimmed before it is sent. */
#define MAX_SLACK 96

/* ---- Event loops ---- */

void loop_context_init(struct loop_context *context, struct core *core, unsigned nth,
                       const struct access_policy *policy, void (*wake)(struct mailbox *mailbox))
{
    *context =
        (struct loop_context){.core = core,
                              .counters = &core->thread_counters[core_worker_count(core) + nth],
                              .policy = *policy};
    mailbox_init(&context->mailbox, wake);
    search_context_init(&context->searches, core);
}

static void publish_load(struct loop_context *context)
{
    context->core->load.queued += context->queued;
    context->core->load.work += context->work;
    context->queued = context->work = 0;
}

void loop_context_flush(struct loop_context *context)
{
    search_context_flush(&context->searches);
    if (context->queued != 0 || context->work != 0)
        publish_load(context);
}

void loop_context_clear(struct loop_context *context)
{
    loop_context_flush(context);
    arena_clear(&context->arena);
}

/* ---- Backlog ---- */

void session_account(struct session *session)
{
    struct loop_context *context = session->context;
    uint64_t queued = MAX(session->cost, session->reserved_bytes) + *session->peer->unsent;
    /* One request may be of any size, and must not fill the server's queue by itself. */
    uint64_t work = MIN(session->work, context->policy.limits.max_client_work);
    context->queued += queued - session->counted.queued;
    context->work += work - session->counted.work;
    session->counted.queued = queued;
    session->counted.work = work;
    if ((int64_t)context->queued > MAX_UNPUBLISHED) /* other loops hear at once of a large rise */
        publish_load(context);
}

void session_send(struct session *session, struct frame *frame)
{
    session->peer->send(session->peer, frame);
    session_account(session);
}

void session_dismiss(struct session *session, const struct error *error)
{
    counter_add(&session->context->counters->dismissals[error->code], 1);
    session_send(session, session->front->encode_error(0, error));
}

/* The bytes that a session's open requests may take; and as many again, its replies. The limit is
 * raised by the part of its streamed searches' cost that does not count. */
static uint64_t allowance(const struct session *session)
{
    const struct loop_context *context = session->context;
    uint64_t limit = context->policy.limits.max_client_queue;
    if (session->streamed == 0 || total_queued(context) >= context->policy.limits.max_queue / 2)
        return limit;
    uint64_t excused = MIN(session->streamed / STREAMED_DIVISOR, limit) * (STREAMED_DIVISOR - 1);
    return limit + MIN(excused, UINT64_MAX - limit);
}

/* Whether so many bytes of replies are as many as the session may have waiting. */
static bool is_backlogged(const struct session *session, uint64_t bytes)
{
    return bytes >= allowance(session) ||
           (bytes >= MIN_BACKLOG &&
            total_queued(session->context) >= session->context->policy.limits.max_queue);
}

/* ---- Tasks ---- */

static struct task *task_at(struct list *link)
{
    return CONTAINER_OF(link, struct task, in_session);
}

struct task *session_find(struct list *tasks, uint64_t id)
{
    LIST_EACH (link, tasks) {
        if (id != 0 && (task_at(link)->sink.request_id == id || task_at(link)->upload_id == id))
            return task_at(link);
    }
    return NULL;
}

static void submit(struct task *task)
{
    task->in_flight = true;
    task->mailbox->in_flight++;
    task->progress = PROGRESS_SILENT;
    task->ops->submit(task);
    task->session->reserved_bytes += task->reserved_bytes;
    session_account(task->session);
}

static void mark_idle(struct task *task)
{
    task->in_flight = false;
    task->mailbox->in_flight--;
    if (task->session != NULL)
        task->session->reserved_bytes -= task->reserved_bytes;
}

/* Returns whether the task is idle. If not, it has been asked to return soon. */
static bool take_back(struct task *task)
{
    if (!task->in_flight)
        list_remove(&task->link);
    else if (task->ops->cancel != NULL && task->ops->cancel(task))
        mark_idle(task);
    return !task->in_flight;
}

static void destroy(struct task *task)
{
    free(task->sink.frame);
    task->ops->destroy(task);
}

void session_open_task(struct session *session, struct task *task, struct sink sink,
                       uint32_t timeout_ms)
{
    task->sink = sink;
    task->cost += REQUEST_COST;
    task->session = session;
    task->mailbox = &session->context->mailbox;
    task->opened = session->context->core->now();
    task->deadline = clock_after(task->opened, timeout_ms * MILLISECOND);
    list_init(&task->link);
    list_append(&session->open, &task->in_session);

    session->cost += task->cost;
    session->streamed += task->is_streamed ? task->cost : 0;
    session->work += task->work;
    session->deadline = MIN(session->deadline, task->deadline);
    session->is_dropping |= task->ops->kind == REQUEST_DROP;
    counter_add(&session->context->counters->open_requests, 1);
    submit(task);
}

static void record(const struct session *session, const struct task *task, unsigned outcome)
{
    const struct loop_context *context = session->context;
    enum request_kind kind = task->ops->kind;
    uint64_t now = context->core->now();
    counter_add(&context->counters->open_requests, -1);
    counter_add(&context->counters->outcomes[kind][outcome], 1);
    distribution_add(&context->counters->request_time[kind], &duration_buckets, now - task->opened);
    if (kind == REQUEST_QUERY &&
        clock_after(task->opened, context->policy.limits.slow_request) <= now)
        log_throttled(LEVEL_WARNING, "slow query of %s: %.3f s for %" PRIu64 " queries x k, for %s",
                      task->index_name, (double)(now - task->opened) / SECOND, task->work,
                      session->peer->name);
}

/* The one way that an open task ends, answered or not. */
static void close_task(struct session *session, struct task *task, unsigned outcome)
{
    record(session, task, outcome);
    list_remove(&task->in_session);
    task->session = NULL;
    session->cost -= task->cost;
    session->streamed -= task->is_streamed ? task->cost : 0;
    session->work -= task->work;
    session->reserved_bytes -= task->in_flight ? task->reserved_bytes : 0;
    session->is_dropping &= task->ops->kind != REQUEST_DROP;
    session_account(session);

    if (take_back(task)) /* or else sessions_deliver() will find it unwanted */
        destroy(task);
}

static bool may_write_to_room(struct task *task)
{
    return task->sink.room.region != NULL && !take_back(task);
}

void session_fail_task(struct session *session, struct task *task, const struct error *error)
{
    if (task->is_irrevocable)
        return;
    if (may_write_to_room(task)) {
        task->failure = task->failure != NULL ? task->failure : error;
        return;
    }
    session_send(session, session->front->encode_error(task->sink.request_id, error));
    close_task(session, task, error->code);
}

/* Fails a task that may never return. */
static void give_up(struct session *session, struct task *task, const struct error *error)
{
    if (may_write_to_room(task)) {
        session_send(session, NULL);
        close_task(session, task, error->code);
    } else {
        session_fail_task(session, task, error);
    }
}

void session_fail_all(struct session *session, const struct error *error)
{
    LIST_EACH (link, &session->open)
        give_up(session, task_at(link), error);
}

void session_give_up_on(struct session *session, device_set hung)
{
    static const struct error error = {ERROR_DEVICE, "a device has hung (--device-timeout)"};
    LIST_EACH (link, &session->open) {
        struct task *task = task_at(link);
        if (task->in_flight && task->ops->devices_awaited != NULL &&
            (task->ops->devices_awaited(task) & hung) != 0)
            give_up(session, task, &error);
    }
}

void session_discard_upload(struct session *session, uint64_t id)
{
    struct task *upload = session_find(&session->uploads, id);
    if (upload == NULL)
        return;
    list_remove(&upload->in_session);
    destroy(upload);
}

static void resume_stalled(struct session *session)
{
    LIST_EACH (link, &session->stalled) {
        if (is_backlogged(session, *session->peer->unsent + session->reserved_bytes))
            return;
        list_remove(link);
        submit(CONTAINER_OF(link, struct task, link));
    }
}

/* A client's queue counts only what a frame holds, so the frame must not keep room to spare. */
static struct frame *trim_reply(const struct task *task)
{
    struct frame *frame = task->sink.frame, *trimmed = NULL;
    if (task->outcome == ERROR_NONE && frame != NULL &&
        frame->size + MAX_SLACK < task->reserved_bytes)
        trimmed = realloc(frame, sizeof *frame + frame->size);
    return trimmed != NULL ? trimmed : frame;
}

void sessions_deliver(struct loop_context *context)
{
    struct list tasks = EMPTY_LIST(tasks);
    mailbox_collect(&context->mailbox, &tasks);
    LIST_EACH (link, &tasks) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        struct session *session = task->session;
        list_remove(link);
        mark_idle(task);
        if (session == NULL) {
            destroy(task);
            continue;
        }
        if (task->failure != NULL)
            task_fail(task, task->failure);
        if (task->progress != PROGRESS_SILENT)
            session_send(session, trim_reply(task));
        else
            free(task->sink.frame);
        task->sink.frame = NULL;
        if (task->progress != PROGRESS_DONE) {
            list_append(&session->stalled, link);
            resume_stalled(session);
        } else {
            close_task(session, task, task->outcome);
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

void session_advance(struct session *session, uint64_t now)
{
    if (session->deadline <= now)
        expire(session, now);
    session_account(session);
    resume_stalled(session);
}

/* ---- The session ---- */

void session_init(struct session *session, struct loop_context *context, struct peer *peer,
                  const struct front *front)
{
    *session = (struct session){.context = context,
                                .peer = peer,
                                .front = front,
                                .max_frame = WIRE_MAX_HELLO,
                                .deadline = NEVER};
    client_queues_init(&session->queues);
    list_init(&session->uploads);
    list_init(&session->open);
    list_init(&session->stalled);
    context->core->load.connections++;
}

bool session_is_saturated(const struct session *session)
{
    /* The cost and the unsent bytes are not summed: a long reply keeps `unsent` just under the
     * limit, and a Cancel must still get in. */
    return session->is_dropping || session->cost >= allowance(session) ||
           is_backlogged(session, *session->peer->unsent);
}

void session_close(struct session *session)
{
    LIST_EACH (link, &session->open)
        close_task(session, task_at(link), OUTCOME_ABANDONED);
    LIST_EACH (link, &session->uploads)
        session_discard_upload(session, task_at(link)->upload_id);
    region_release(session->region);
    /* A server that stops closes idle connections first, and still owes the others answers. */
    if (!session->is_ending)
        catalogue_remove_owner(&session->context->core->catalogue, session->kept);
    session->context->core->load.connections--;
}
