#include "daemon/service/session.h"

#include <inttypes.h>
#include <sys/param.h>

#include "daemon/base/log.h"
#include "daemon/service/reply.h"
#include "daemon/service/search.h"
#include "daemon/service/upload.h"
#include "proto/arena.h"
#include "proto/util/clock.h"
#include "proto/wire.h"

/* What any open request counts for in the backlog, which so bounds their number too. */
#define REQUEST_COST ((size_t)16 << 10)
#define MAX_UPLOADS 16

static void send_frame(struct session *session, struct frame *frame)
{
    session->peer->send(session->peer, frame);
}

static void send_error(struct session *session, uint64_t id, const struct error *error)
{
    session->service->counters.failed_requests++;
    send_frame(session, reply_error(id, error));
}

/* ---- Tasks ---- */

static struct task *task_at(struct list *link)
{
    return CONTAINER_OF(link, struct task, in_session);
}

static struct task *find(struct list *tasks, uint64_t id)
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
}

static void welcome_home(struct task *task)
{
    task->away = false;
    task->mailbox->away--;
}

static void open_task(struct session *session, struct task *task, const Knnd__Request *request)
{
    task->id = request->id;
    task->cost += REQUEST_COST;
    task->session = session;
    task->mailbox = session->mailbox;
    task->deadline = NEVER;
    if (request->timeout_ms > 0)
        task->deadline = session->service->now() + request->timeout_ms * MILLISECOND;
    list_init(&task->link);
    list_append(&session->open, &task->in_session);

    session->cost += task->cost;
    session->deadline = MIN(session->deadline, task->deadline);
    session->service->counters.open_requests++;
    dispatch(task);
}

/* The one way that an open task ends, answered or not. */
static void close_task(struct session *session, struct task *task)
{
    list_remove(&task->in_session);
    task->session = NULL;
    session->cost -= task->cost;
    session->service->counters.open_requests--;

    if (!task->away)
        list_remove(&task->link);
    else if (task->kind->recall(task))
        welcome_home(task);
    else
        return; /* sessions_deliver() will find it unwanted */
    task->kind->destroy(task);
}

static void fail_task(struct session *session, struct task *task, const struct error *error)
{
    send_error(session, task->id, error);
    close_task(session, task);
}

static void discard_upload(struct task *upload)
{
    list_remove(&upload->in_session);
    upload->kind->destroy(upload);
}

static void resume_stalled(struct session *session)
{
    if (session->peer->unsent >= session->service->options.max_backlog)
        return;
    LIST_EACH (link, &session->stalled) {
        list_remove(link);
        dispatch(CONTAINER_OF(link, struct task, link));
    }
}

void sessions_deliver(struct mailbox *mailbox)
{
    struct list tasks;
    list_init(&tasks);
    mailbox_collect(mailbox, &tasks);
    LIST_EACH (link, &tasks) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        struct session *session = task->session;
        list_remove(link);
        welcome_home(task);
        if (session == NULL) {
            task->kind->destroy(task);
            continue;
        }
        bool more;
        send_frame(session, task->kind->arrive(task, &more));
        if (more) {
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
            fail_task(session, task, &late);
        else
            session->deadline = MIN(session->deadline, task->deadline);
    }
}

void session_advance(struct session *session)
{
    if (session->deadline != NEVER) {
        uint64_t now = session->service->now();
        if (session->deadline <= now)
            expire(session, now);
    }
    resume_stalled(session);
}

/* ---- Requests: each handler replies or opens a task, unless it fails. ---- */

static bool done(struct session *session, const Knnd__Request *request)
{
    send_frame(session, reply_done(request->id));
    return true;
}

static bool hello(struct session *session, const Knnd__Request *request, struct error *error)
{
    if (request->hello->version < WIRE_VERSION)
        return FAIL(error, ERROR_UNSUPPORTED, "this server speaks protocol version %d, not %u",
                    WIRE_VERSION, request->hello->version);
    session->greeted = true;
    send_frame(session, service_welcome(session->service, request->id));
    return true;
}

static bool cancel(struct session *session, const Knnd__Request *request)
{
    static const struct error cancelled = {ERROR_CANCELLED, "the request was cancelled"};
    struct task *task = find(&session->open, request->cancel->id);
    if (task != NULL)
        fail_task(session, task, &cancelled);
    else if ((task = find(&session->uploads, request->cancel->id)) != NULL)
        discard_upload(task);
    return done(session, request);
}

static bool upload_begin(struct session *session, const Knnd__Request *request, struct error *error)
{
    int count = 0;
    LIST_EACH (link, &session->uploads)
        count++;
    if (count == MAX_UPLOADS)
        return FAIL(error, ERROR_LIMIT, "a connection may have %d uploads open", MAX_UPLOADS);

    struct task *upload = upload_create(session->service, request->upload_begin, error);
    if (upload == NULL)
        return false;
    upload->id = upload->upload_id = request->id;
    list_append(&session->uploads, &upload->in_session);
    return done(session, request);
}

static struct task *find_upload(struct session *session, uint64_t id, struct error *error)
{
    struct task *upload = find(&session->uploads, id);
    if (upload == NULL)
        error_set(error, ERROR_NOT_FOUND, "upload %" PRIu64 " is not open on this connection", id);
    return upload;
}

static bool upload_piece(struct session *session, const Knnd__Request *request, struct error *error)
{
    struct task *upload = find_upload(session, request->upload_piece->upload, error);
    return upload != NULL && upload_append(upload, request->upload_piece, error) &&
           done(session, request);
}

static bool upload_commit(struct session *session, const Knnd__Request *request,
                          struct error *error)
{
    struct task *upload = find_upload(session, request->upload_commit->upload, error);
    if (upload == NULL)
        return false;
    list_remove(&upload->in_session);
    open_task(session, upload, request);
    return true;
}

struct listing {
    struct session *session;
    uint64_t id;
};

static void list_one(const struct index *index, void *context)
{
    const struct listing *listing = context;
    send_frame(listing->session, reply_index(listing->id, true, index));
}

static bool list(struct session *session, const Knnd__Request *request)
{
    catalogue_each(&session->service->catalogue, list_one, &(struct listing){session, request->id});
    return done(session, request);
}

static bool info(struct session *session, const Knnd__Request *request, struct error *error)
{
    if (!names_check_index(request->info->name, error))
        return false;
    struct index *index = catalogue_find(&session->service->catalogue, request->info->name, error);
    if (index == NULL)
        return false;
    send_frame(session, reply_index(request->id, false, index));
    index_release(index);
    return true;
}

static bool drop(struct session *session, const Knnd__Request *request, struct error *error)
{
    const char *name = request->drop->name;
    if (!names_check_index(name, error) ||
        !catalogue_drop(&session->service->catalogue, name, error))
        return false;
    log_line("dropped %s", name);
    return done(session, request);
}

static bool query(struct session *session, const Knnd__Request *request, struct error *error)
{
    struct task *search = search_create(session->service, &session->line, request->query, error);
    if (search != NULL)
        open_task(session, search, request);
    return search != NULL;
}

/* Ignoring an option that a newer client set could give it a wrong answer. */
static bool is_understood(const Knnd__Request *request, struct error *error)
{
    bool has_body = request->body_case != KNND__REQUEST__BODY__NOT_SET;
    const ProtobufCMessage *body = (const void *)request->hello; /* or any other of the union */
    const ProtobufCMessage *message =
        has_body && request->base.n_unknown_fields == 0 ? body : &request->base;
    if (message->n_unknown_fields > 0)
        return FAIL(error, ERROR_UNSUPPORTED, "this server does not know field %u of %s",
                    message->unknown_fields[0].tag, message->descriptor->short_name);
    const char *field = arena_find_nul(message);
    return field == NULL || FAIL(error, ERROR_INVALID, "the field '%s' holds a NUL", field);
}

static bool handle(struct session *session, const Knnd__Request *request, struct error *error)
{
    if (request->body_case == KNND__REQUEST__BODY_HELLO)
        return hello(session, request, error);
    if (!is_understood(request, error))
        return false;

    switch (request->body_case) {
    case KNND__REQUEST__BODY_CANCEL:
        return cancel(session, request);
    case KNND__REQUEST__BODY_UPLOAD_BEGIN:
        return upload_begin(session, request, error);
    case KNND__REQUEST__BODY_UPLOAD_PIECE:
        return upload_piece(session, request, error);
    case KNND__REQUEST__BODY_UPLOAD_COMMIT:
        return upload_commit(session, request, error);
    case KNND__REQUEST__BODY_LIST:
        return list(session, request);
    case KNND__REQUEST__BODY_INFO:
        return info(session, request, error);
    case KNND__REQUEST__BODY_DROP:
        return drop(session, request, error);
    case KNND__REQUEST__BODY_QUERY:
        return query(session, request, error);
    case KNND__REQUEST__BODY_STATS:
        send_frame(session, service_statistics(session->service, request->id));
        return true;
    default:
        return FAIL(error, ERROR_INVALID, "the request asks for nothing");
    }
}

/* An upload's first error ends it, or a commit would publish it with a piece missing. */
static void refuse(struct session *session, const Knnd__Request *request, const struct error *error)
{
    struct task *upload = NULL;
    if (request->body_case == KNND__REQUEST__BODY_UPLOAD_PIECE)
        upload = find(&session->uploads, request->upload_piece->upload);
    else if (request->body_case == KNND__REQUEST__BODY_UPLOAD_COMMIT)
        upload = find(&session->uploads, request->upload_commit->upload);
    if (upload != NULL)
        discard_upload(upload);
    send_error(session, request->id, error);
}

static bool is_taken(struct session *session, uint64_t id)
{
    /* Most clients count up, and so never pay for the search. */
    bool is_new = id > session->highest_id;
    session->highest_id = MAX(session->highest_id, id);
    return !is_new && (find(&session->open, id) != NULL || find(&session->uploads, id) != NULL);
}

static bool follows_protocol(struct session *session, const struct arena *arena,
                             const Knnd__Request *request, struct error *error)
{
    if (request == NULL && arena->out_of_memory)
        return error_no_memory(error);
    if (request == NULL && arena->overspent)
        return FAIL(error, ERROR_PROTOCOL,
                    "malformed frame: it has far more fields than any request");
    if (request == NULL)
        return FAIL(error, ERROR_PROTOCOL, "malformed frame: it does not hold a knnd.Request");
    if (request->id == 0)
        return FAIL(error, ERROR_PROTOCOL, "a request needs an id other than 0");
    if (is_taken(session, request->id))
        return FAIL(error, ERROR_PROTOCOL,
                    "id %" PRIu64 " is that of a request or upload still open", request->id);
    if (!session->greeted && request->body_case != KNND__REQUEST__BODY_HELLO)
        return FAIL(error, ERROR_PROTOCOL, "the first request must be Hello");
    return true;
}

bool session_receive(struct session *session, const uint8_t *message, size_t size)
{
    struct arena arena = {0};
    struct error error;
    const Knnd__Request *request = arena_unpack(&arena, &knnd__request__descriptor, message, size);
    session->service->counters.requests++;

    bool sound = follows_protocol(session, &arena, request, &error);
    if (!sound)
        session_complain(session, &error);
    else if (!handle(session, request, &error))
        refuse(session, request, &error);
    arena_clear(&arena);
    return sound;
}

/* ---- The session ---- */

void session_init(struct session *session, struct service *service, struct mailbox *mailbox,
                  struct peer *peer)
{
    *session =
        (struct session){.service = service, .mailbox = mailbox, .peer = peer, .deadline = NEVER};
    line_init(&session->line);
    list_init(&session->uploads);
    list_init(&session->open);
    list_init(&session->stalled);
    service->counters.connections++;
}

void session_complain(struct session *session, const struct error *error)
{
    send_error(session, 0, error);
}

bool session_is_saturated(const struct session *session)
{
    return session->cost + session->peer->unsent >= session->service->options.max_backlog;
}

void session_close(struct session *session)
{
    LIST_EACH (link, &session->open)
        close_task(session, task_at(link));
    LIST_EACH (link, &session->uploads)
        discard_upload(task_at(link));
    session->service->counters.connections--;
}
