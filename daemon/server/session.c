#include "daemon/server/session.h"
#include "base/clock.h"
#include "base/log.h"
#include "daemon/server/protobuf/reply.h"
#include "proto/wire.h"
#include <inttypes.h>
#include <sys/param.h>

/* How many queued bytes a loop may keep the others unaware of. */
#define MAX_UNPUBLISHED (1 << 20)

void loop_context_init(struct loop_context *context, struct core *core, unsigned nth,
                       const struct access_policy *policy, void (*wake)(struct mailbox *mailbox))
{
    *context =
        (struct loop_context){.core = core,
                              .counters = &core->thread_counters[core_worker_count(core) + nth],
                              .policy = *policy};
    mailbox_init(&context->mailbox, wake);
    list_init(&context->index_refs);
    list_init(&context->items);
}

static void publish_load(struct loop_context *context)
{
    context->core->load.queued += context->queued;
    context->core->load.work += context->work;
    context->queued = context->work = 0;
}

void loop_context_add_load(struct loop_context *context, uint64_t queued, uint64_t work)
{
    context->queued += queued;
    context->work += work;
    if ((int64_t)context->queued > MAX_UNPUBLISHED)
        publish_load(context);
}

void loop_context_flush(struct loop_context *context)
{
    if (!list_empty(&context->items))
        work_queue_add(&context->core->queue, &context->items);
    if (context->queued != 0 || context->work != 0)
        publish_load(context);
}

void loop_context_clear(struct loop_context *context)
{
    loop_context_flush(context);
    arena_clear(&context->arena);
}

/* What any open request counts for in the backlog, which so bounds their number too. */
#define REQUEST_COST ((size_t)16 << 10)
/* What a client may leave unread while the server's queue is full. */
#define MIN_BACKLOG ((size_t)16 << 10)
/* A streamed index takes about as long over many searches as over few. So while the server has
 * memory to spare, they count for one part in this many against their client's limit. */
#define STREAMED_DIVISOR 4

void session_account(struct session *session)
{
    struct loop_context *context = session->context;
    uint64_t queued = MAX(session->cost, session->reserved_bytes) + *session->peer->unsent;
    /* One request may be of any size, and must not fill the server's queue by itself. */
    uint64_t work = MIN(session->work, context->policy.limits.max_client_work);
    loop_context_add_load(context, queued - session->counted.queued, work - session->counted.work);
    session->counted.queued = queued;
    session->counted.work = work;
}

void session_send(struct session *session, struct frame *frame)
{
    session->peer->send(session->peer, frame);
    session_account(session);
}

void session_dismiss(struct session *session, const struct error *error)
{
    counter_add(&session->context->counters->dismissals[error->code], 1);
    session_send(session, reply_error(0, error));
}

/* The bytes that its open requests may take; and as many again, its replies. All parts but one of a
 * streamed search are excused, by adding them here. */
static uint64_t allowance(const struct session *session)
{
    const struct loop_context *context = session->context;
    uint64_t limit = context->policy.limits.max_client_queue;
    if (session->streamed == 0 || loop_context_has_half_full_queue(context))
        return limit;
    uint64_t excused = MIN(session->streamed / STREAMED_DIVISOR, limit) * (STREAMED_DIVISOR - 1);
    return limit + MIN(excused, UINT64_MAX - limit);
}

/* Whether so many bytes of replies are as many as it may have waiting. */
static bool is_backlogged(const struct session *session, uint64_t bytes)
{
    return bytes >= allowance(session) ||
           (bytes >= MIN_BACKLOG && loop_context_has_full_queue(session->context));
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
    task->in_flight = true;
    task->mailbox->in_flight++;
    task->kind->submit(task);
    task->session->reserved_bytes += task->reserved_bytes;
    session_account(task->session);
}

static void mark_idle(struct task *task)
{
    task->in_flight = false;
    task->mailbox->in_flight--;
}

void session_open_task(struct session *session, struct task *task, uint64_t id, uint32_t timeout_ms)
{
    task->id = id;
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
    session->is_dropping |= task->kind->kind == REQUEST_DROP;
    counter_add(&session->context->counters->open_requests, 1);
    dispatch(task);
}

static void record(const struct session *session, const struct task *task, unsigned outcome)
{
    const struct loop_context *context = session->context;
    enum request_kind kind = task->kind->kind;
    uint64_t now = context->core->now();
    counter_add(&context->counters->open_requests, -1);
    counter_add(&context->counters->outcomes[kind][outcome], 1);
    histogram_add(&context->counters->request_time[kind], &duration_buckets, now - task->opened);
    if (kind == REQUEST_QUERY &&
        clock_after(task->opened, context->policy.limits.slow_request) <= now)
        log_throttled(LEVEL_WARNING, "slow query of %s: %.3f s for %" PRIu64 " queries x k, for %s",
                      task->subject, (double)(now - task->opened) / SECOND, task->work,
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
    session->is_dropping &= task->kind->kind != REQUEST_DROP;
    session_account(session);

    if (!task->in_flight)
        list_remove(&task->link);
    else if (task->kind->cancel(task))
        mark_idle(task);
    else
        return; /* sessions_deliver() will find it unwanted */
    task->kind->destroy(task);
}

void session_fail_task(struct session *session, struct task *task, const struct error *error)
{
    if (task->is_irrevocable)
        return;
    session_send(session, reply_error(task->id, error));
    close_task(session, task, error->code);
}

void session_fail_all(struct session *session, const struct error *error)
{
    LIST_EACH (link, &session->open)
        session_fail_task(session, task_at(link), error);
}

void session_give_up_on(struct session *session, device_set hung)
{
    static const struct error error = {ERROR_DEVICE, "a device has hung (--device-timeout)"};
    LIST_EACH (link, &session->open) {
        struct task *task = task_at(link);
        if (task->in_flight && task->kind->devices_awaited != NULL &&
            (task->kind->devices_awaited(task) & hung) != 0)
            session_fail_task(session, task, &error);
    }
}

void session_discard_upload(struct task *upload)
{
    list_remove(&upload->in_session);
    upload->kind->destroy(upload);
}

static void resume_stalled(struct session *session)
{
    LIST_EACH (link, &session->stalled) {
        if (is_backlogged(session, *session->peer->unsent + session->reserved_bytes))
            return;
        list_remove(link);
        dispatch(CONTAINER_OF(link, struct task, link));
    }
}

void sessions_deliver(struct loop_context *context)
{
    struct list tasks;
    list_init(&tasks);
    mailbox_collect(&context->mailbox, &tasks);
    LIST_EACH (link, &tasks) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        struct session *session = task->session;
        list_remove(link);
        mark_idle(task);
        if (session == NULL) {
            task->kind->destroy(task);
            continue;
        }
        session->reserved_bytes -= task->reserved_bytes;
        struct frame *reply;
        enum progress progress = task->kind->complete(task, &reply);
        if (progress != PROGRESS_SILENT)
            session_send(session, reply);
        if (progress != PROGRESS_DONE) {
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

void session_init(struct session *session, struct loop_context *context, struct peer *peer)
{
    *session = (struct session){
        .context = context, .peer = peer, .max_frame = WIRE_MAX_HELLO, .deadline = NEVER};
    client_queues_init(&session->queues);
    list_init(&session->uploads);
    list_init(&session->open);
    list_init(&session->stalled);
    context->core->load.connections++;
}

bool session_is_saturated(const struct session *session)
{
    /* Not by their sum: a long reply keeps `unsent` just under the limit, and a Cancel must get in.
     */
    return session->is_dropping || session->cost >= allowance(session) ||
           is_backlogged(session, *session->peer->unsent);
}

bool session_keep_alive(struct session *session, struct owner_id owner, struct error *error)
{
    struct catalogue *catalogue = &session->context->core->catalogue;
    if (owner_equals(owner, session->kept))
        return true;
    if (owner_is_set(owner) && !catalogue_add_owner(catalogue, owner, error))
        return false;
    catalogue_remove_owner(catalogue, session->kept);
    session->kept = owner;
    return true;
}

void session_close(struct session *session)
{
    LIST_EACH (link, &session->open)
        close_task(session, task_at(link), OUTCOME_ABANDONED);
    LIST_EACH (link, &session->uploads)
        session_discard_upload(task_at(link));
    /* A server that stops closes idle connections first, and still owes the others answers. */
    if (!session->is_ending)
        catalogue_remove_owner(&session->context->core->catalogue, session->kept);
    session->context->core->load.connections--;
}
