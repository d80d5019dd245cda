#include "daemon/server/protobuf/front.h"

#include <inttypes.h>
#include <sys/param.h>

#include "daemon/core/catalogue/change.h"
#include "daemon/core/queries/search.h"
#include "daemon/server/protobuf/fields.h"
#include "daemon/server/protobuf/reply.h"
#include "daemon/server/requests.h"
#include "proto/arena.h"
#include "proto/wire.h"

/* ---- Requests: each handler replies or opens a task, unless it fails. ---- */

static bool done(struct session *session, const Knnd__Request *request)
{
    session_send(session, reply_done(request->id));
    return true;
}

static bool hello(struct session *session, const Knnd__Request *request, struct error *error)
{
    if (request->hello->protocol < WIRE_VERSION)
        return FAIL(error, ERROR_UNSUPPORTED, "this server speaks protocol version %d, not %u",
                    WIRE_VERSION, request->hello->protocol);
    /* A token that a NUL cuts short must not pass for its first part. */
    bool is_whole = arena_find_nul(&request->hello->base) == NULL;
    if (!credential_init(&session->credential, is_whole ? request->hello->token : " ", error) ||
        !session_authorise(session, error))
        return false;
    session->max_frame = (uint32_t)session->context->policy.limits.max_frame;

    const struct engine *engine = session->context->core->engine;
    Knnd__Welcome welcome = KNND__WELCOME__INIT;
    welcome.protocol = WIRE_VERSION;
    welcome.version = KNND_VERSION;
    welcome.device = (char *)engine->name;
    welcome.gpu = engine_has_gpu(engine);
    welcome.max_frame = session->max_frame;
    welcome.max_k = MAX_K;
    welcome.admin = session->role == ROLE_ADMIN;
    welcome.instance = session->context->core->catalogue.instance;
    session_send(session, reply_pack(request->id, false, KNND__REPLY__BODY_WELCOME, &welcome));
    return true;
}

/* An owner is of use only for loading, and spares its connection the idle timeout. */
static bool keep_alive(struct session *session, const Knnd__Request *request, struct owner_id owner,
                       struct error *error)
{
    return (!owner_is_set(owner) || admit_commit(session, error)) &&
           session_keep_alive(session, owner, error) && done(session, request);
}

static bool cancel(struct session *session, const Knnd__Request *request)
{
    static const struct error cancelled = {ERROR_CANCELLED, "the request was cancelled"};
    struct task *task = session_find(&session->open, request->cancel->id);
    if (task != NULL)
        session_fail_task(session, task, &cancelled);
    else if ((task = session_find(&session->uploads, request->cancel->id)) != NULL)
        session_discard_upload(task);
    return done(session, request);
}

static bool upload_begin(struct session *session, const Knnd__Request *request,
                         struct owner_id owner, struct error *error)
{
    if (!admit_upload(session, error))
        return false;
    struct task *upload = upload_create(session->context->core, request->upload_begin, owner,
                                        session->peer->name, error);
    if (upload == NULL)
        return false;
    upload->id = upload->upload_id = request->id;
    list_append(&session->uploads, &upload->in_session);
    return done(session, request);
}

static struct task *find_upload(struct session *session, uint64_t id, struct error *error)
{
    struct task *upload = session_find(&session->uploads, id);
    if (upload == NULL)
        error_set(error, ERROR_NOT_FOUND, "upload %" PRIu64 " is not open on this connection", id);
    return upload;
}

static bool upload_piece(struct session *session, const Knnd__Request *request, struct error *error)
{
    struct task *upload = find_upload(session, request->upload_piece->upload, error);
    return upload != NULL && admit_piece(session, error) &&
           upload_append(upload, request->upload_piece, error) && done(session, request);
}

static bool upload_commit(struct session *session, const Knnd__Request *request,
                          struct error *error)
{
    struct task *upload = find_upload(session, request->upload_commit->upload, error);
    if (upload == NULL || !admit_commit(session, error))
        return false;
    list_remove(&upload->in_session);
    session_open_task(session, upload, request->id, request->timeout_ms);
    return true;
}

struct listing {
    struct session *session;
    uint64_t id;
};

static void list_one(const struct index *index, void *context)
{
    const struct listing *listing = context;
    session_send(listing->session, reply_index(listing->id, true, index));
}

static bool list(struct session *session, const Knnd__Request *request, struct owner_id owner)
{
    catalogue_each_visible(&session->context->core->catalogue, owner, list_one,
                           &(struct listing){session, request->id});
    return done(session, request);
}

static bool info(struct session *session, const Knnd__Request *request, struct owner_id owner,
                 struct error *error)
{
    if (!names_check_index(request->info->name, error))
        return false;
    struct index *index =
        catalogue_find(&session->context->core->catalogue, owner, request->info->name, error);
    if (index == NULL)
        return false;
    session_send(session, reply_index(request->id, false, index));
    index_release(index);
    return true;
}

static bool drop(struct session *session, const Knnd__Request *request, struct owner_id owner,
                 struct error *error)
{
    if (!admit_drop(session, error))
        return false;
    struct task *task =
        drop_create(session->context->core, owner, request->drop->name, session->peer->name, error);
    if (task != NULL)
        session_open_task(session, task, request->id, 0);
    return task != NULL;
}

static bool query(struct session *session, const Knnd__Request *request, struct owner_id owner,
                  struct error *error)
{
    if (!admit_query(session, error))
        return false;
    struct task *search = search_create(session->context, &session->queues, request, owner, error);
    if (search != NULL)
        session_open_task(session, search, request->id, request->timeout_ms);
    return search != NULL;
}

static bool stats(struct session *session, const Knnd__Request *request)
{
    loop_context_flush(session->context);
    session_send(session, core_statistics(session->context->core, request->id));
    return true;
}

static bool handle(struct session *session, const Knnd__Request *request, struct error *error)
{
    if (request->body_case == KNND__REQUEST__BODY_HELLO)
        return hello(session, request, error);
    struct owner_id owner;
    if (!fields_are_understood(&request->base, error) ||
        !owner_from_wire(&request->owner, &owner, error))
        return false;

    switch (request->body_case) {
    case KNND__REQUEST__BODY_KEEP_ALIVE:
        return keep_alive(session, request, owner, error);
    case KNND__REQUEST__BODY_CANCEL:
        return cancel(session, request);
    case KNND__REQUEST__BODY_UPLOAD_BEGIN:
        return upload_begin(session, request, owner, error);
    case KNND__REQUEST__BODY_UPLOAD_PIECE:
        return upload_piece(session, request, error);
    case KNND__REQUEST__BODY_UPLOAD_COMMIT:
        return upload_commit(session, request, error);
    case KNND__REQUEST__BODY_LIST:
        return list(session, request, owner);
    case KNND__REQUEST__BODY_INFO:
        return info(session, request, owner, error);
    case KNND__REQUEST__BODY_DROP:
        return drop(session, request, owner, error);
    case KNND__REQUEST__BODY_QUERY:
    case KNND__REQUEST__BODY_HISTOGRAM:
    case KNND__REQUEST__BODY_MATCH:
        return query(session, request, owner, error);
    case KNND__REQUEST__BODY_STATS:
        return stats(session, request);
    default:
        return FAIL(error, ERROR_INVALID, "the request asks for nothing");
    }
}

static enum request_kind purpose_of(const Knnd__Request *request)
{
    switch (request->body_case) {
    case KNND__REQUEST__BODY_HELLO:
        return REQUEST_HELLO;
    case KNND__REQUEST__BODY_QUERY:
    case KNND__REQUEST__BODY_HISTOGRAM:
    case KNND__REQUEST__BODY_MATCH:
        return REQUEST_QUERY;
    case KNND__REQUEST__BODY_UPLOAD_BEGIN:
    case KNND__REQUEST__BODY_UPLOAD_PIECE:
        return REQUEST_UPLOAD;
    case KNND__REQUEST__BODY_UPLOAD_COMMIT:
        return REQUEST_COMMIT;
    case KNND__REQUEST__BODY_DROP:
        return REQUEST_DROP;
    default:
        return REQUEST_OTHER;
    }
}

/* An upload's first error ends it, or a commit would publish it with a piece missing. */
static void refuse(struct session *session, const Knnd__Request *request, const struct error *error)
{
    struct task *upload = NULL;
    if (request->body_case == KNND__REQUEST__BODY_UPLOAD_PIECE)
        upload = session_find(&session->uploads, request->upload_piece->upload);
    else if (request->body_case == KNND__REQUEST__BODY_UPLOAD_COMMIT)
        upload = session_find(&session->uploads, request->upload_commit->upload);
    if (upload != NULL)
        session_discard_upload(upload);
    session_send(session, reply_error(request->id, error));
}

/* Returns false if its error is the connection's too. */
static bool serve(struct session *session, const Knnd__Request *request, struct error *error)
{
    enum request_kind kind = purpose_of(request);
    bool ok = handle(session, request, error);
    /* A task is counted when it ends. */
    if (!ok || kind >= TASK_KINDS)
        counter_add(&session->context->counters->outcomes[kind][ok ? ERROR_NONE : error->code], 1);
    /* Or a stranger could ask again and again, and fill the socket with refusals. */
    if (!ok && kind == REQUEST_HELLO)
        return false;
    if (!ok)
        refuse(session, request, error);
    return true;
}

static bool is_taken(struct session *session, uint64_t id)
{
    /* Most clients count up, and so never pay for the search. */
    bool is_new = id > session->highest_id;
    session->highest_id = MAX(session->highest_id, id);
    return !is_new && (session_find(&session->open, id) != NULL ||
                       session_find(&session->uploads, id) != NULL);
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
    if (session->role == ROLE_NONE && request->body_case != KNND__REQUEST__BODY_HELLO)
        return FAIL(error, ERROR_PROTOCOL, "the first request must be Hello");
    return true;
}

bool protobuf_receive(struct session *session, const uint8_t *message, size_t size,
                      struct error *error)
{
    struct arena *arena = &session->context->arena;
    const Knnd__Request *request =
        view_unpack(arena, &knnd__request__descriptor, &knnd__query__descriptor, message, size);
    counter_add(&session->context->counters->requests, 1);

    bool sound = follows_protocol(session, arena, request, error) && serve(session, request, error);
    if (arena->capacity > KEPT_BYTES)
        arena_clear(arena);
    return sound;
}
