#include "daemon/server/requests.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/log.h"

const struct error server_stopping = {ERROR_BUSY, "the server is stopping"};

/* ---- Admission ---- */

void session_log_denial(const struct session *session, const struct error *error)
{
    log_throttled(LEVEL_WARNING, "denied %s: %s", session->peer->name, error->message);
}

bool session_authorise(struct session *session, struct error *error)
{
    session->role = keyring_role(&session->context->policy.keyring, &session->credential, error);
    if (session->role == ROLE_NONE)
        session_log_denial(session, error);
    return session->role != ROLE_NONE;
}

static bool busy(const char *what, uint64_t limit, const char *setting, struct error *error)
{
    error_set(error, ERROR_BUSY, "the server is busy: %s reached the limit of %" PRIu64 " (--%s)",
              what, limit, setting);
    log_throttled(LEVEL_WARNING, "%s", error->message);
    return false;
}

static bool check_admin(const struct session *session, const char *verb, struct error *error)
{
    if (session->role == ROLE_ADMIN)
        return true;
    error_set(error, ERROR_DENIED, "it takes an admin token to %s an index", verb);
    session_log_denial(session, error);
    return false;
}

static bool check_serving(const struct session *session, bool needs_device, struct error *error)
{
    const struct error *reason = needs_device ? session->context->outage : NULL;
    if (session->is_ending)
        reason = &server_stopping;
    if (reason != NULL)
        *error = *reason;
    return reason == NULL;
}

bool admit_connection(const struct session *session, struct error *error)
{
    uint64_t limit = session->context->policy.limits.max_connections;
    return session->context->core->load.connections <= limit ||
           busy("its connections", limit, "max-connections", error);
}

static bool admit_query(const struct session *session, struct error *error)
{
    const struct limits *limits = &session->context->policy.limits;
    if (!check_serving(session, true, error))
        return false;
    if (session->work >= limits->max_client_work)
        return busy("this connection's open queries x k", limits->max_client_work,
                    "max-client-work", error);
    if (session->context->core->load.work + session->context->work >= limits->max_work)
        return busy("its open queries x k", limits->max_work, "max-work", error);
    if (total_queued(session->context) >= limits->max_queue)
        return busy("the bytes of its open requests and unread replies", limits->max_queue,
                    "max-queue", error);
    return true;
}

static bool admit_load(const struct session *session, struct error *error)
{
    return check_admin(session, "load", error) && check_serving(session, true, error);
}

static bool admit_upload(const struct session *session, struct error *error)
{
    const struct limits *limits = &session->context->policy.limits;
    if (!admit_load(session, error))
        return false;
    uint64_t count = 0;
    LIST_EACH (link, &session->uploads)
        count++;
    if (count >= limits->max_client_uploads)
        return FAIL(error, ERROR_LIMIT,
                    "a connection may have %" PRIu64 " uploads open (--max-client-uploads)",
                    limits->max_client_uploads);
    return session->context->core->load.uploads < limits->max_uploads ||
           busy("its open uploads", limits->max_uploads, "max-uploads", error);
}

/* ---- Regions ---- */

uint64_t session_max_region(const struct session *session)
{
    const struct limits *limits = &session->context->policy.limits;
    bool may_share = session->peer->local_id != 0 && session->region == NULL;
    return may_share ? MIN(limits->max_client_queue, limits->max_queue) : 0;
}

static bool admit_share(const struct session *session, uint64_t size, struct bytes name,
                        uint32_t local_id, struct error *error)
{
    if (session->region != NULL)
        return FAIL(error, ERROR_INVALID, "this connection has a region already");
    if (name.size != WIRE_NAME_SIZE)
        return FAIL(error, ERROR_INVALID, "a region's name has %d bytes, not %zu", WIRE_NAME_SIZE,
                    name.size);
    if (local_id == 0 || local_id != session->peer->local_id)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "a region is only for a client on the server's host, with no proxy between");
    if (size < WIRE_PROOF_SIZE)
        return FAIL(error, ERROR_INVALID, "a region has at least %d bytes", WIRE_PROOF_SIZE);
    if (size > session_max_region(session))
        return FAIL(error, ERROR_LIMIT,
                    "a region has at most %" PRIu64 " bytes (--max-client-queue), not %" PRIu64,
                    session_max_region(session), size);
    return check_serving(session, false, error);
}

bool request_share(struct session *session, uint64_t size, struct bytes name, uint32_t local_id,
                   uint8_t proof[WIRE_PROOF_SIZE], struct error *error)
{
    struct loop_context *context = session->context;
    if (!admit_share(session, size, name, local_id, error))
        return false;
    if (getrandom(proof, WIRE_PROOF_SIZE, GRND_NONBLOCK) != WIRE_PROOF_SIZE)
        return FAIL(error, ERROR_BUSY, "the host has no random bytes: %s", strerror(errno));
    int fd;
    struct region *region =
        region_create(&context->core->regions, size, context->policy.limits.max_queue, &fd, error);
    if (region == NULL)
        return false;

    memcpy(region->memory.bytes, proof, WIRE_PROOF_SIZE);
    if (session->peer->send_region(name.data, fd, error))
        session->region = region;
    else
        region_release(region);
    close(fd);
    return session->region != NULL;
}

static bool check_span(const struct region *region, struct wire_span span, struct error *error)
{
    if (region == NULL)
        return FAIL(error, ERROR_INVALID, "the request has a span, but its connection no region");
    return (span.offset <= region->memory.size && span.size <= region->memory.size - span.offset) ||
           FAIL(error, ERROR_INVALID,
                "a span of %" PRIu64 " bytes from %" PRIu64 " is outside the region, which has %zu",
                span.size, span.offset, region->memory.size);
}

bool session_find_input(struct session *session, struct wire_span span, struct bytes *input,
                        struct error *error)
{
    if (!check_span(session->region, span, error))
        return false;
    if (span.size > session->max_frame)
        return FAIL(error, ERROR_LIMIT,
                    "oversized span: %" PRIu64 " bytes, above the limit of %u (--max-frame)",
                    span.size, session->max_frame);
    *input = (struct bytes){session->region->memory.bytes + span.offset, span.size};
    session->span_bytes += span.size;
    session->region->all->carried += span.size;
    return true;
}

bool session_find_room(const struct session *session, struct wire_span span, struct room *room,
                       struct error *error)
{
    if (!check_span(session->region, span, error))
        return false;
    *room = (struct room){session->region, span.offset, span.offset + span.size};
    return true;
}

/* ---- Requests ---- */

bool request_hello(struct session *session, const char *token, struct error *error)
{
    if (!credential_init(&session->credential, token, error) || !session_authorise(session, error))
        return false;
    session->max_frame = (uint32_t)session->context->policy.limits.max_frame;
    return true;
}

bool request_keep_alive(struct session *session, struct owner_id owner, struct error *error)
{
    /* An owner is of use only for loading, and spares its connection the idle timeout. */
    if (owner_is_set(owner) && !admit_load(session, error))
        return false;
    if (owner_equals(owner, session->kept))
        return true;
    struct catalogue *catalogue = &session->context->core->catalogue;
    if (owner_is_set(owner) && !catalogue_add_owner(catalogue, owner, error))
        return false;
    catalogue_remove_owner(catalogue, session->kept);
    session->kept = owner;
    return true;
}

void request_cancel(struct session *session, uint64_t id)
{
    static const struct error cancelled = {ERROR_CANCELLED, "the request was cancelled"};
    struct task *task = session_find(&session->open, id);
    if (task != NULL)
        session_fail_task(session, task, &cancelled);
    else
        session_discard_upload(session, id);
}

bool request_upload_begin(struct session *session, uint64_t upload_id,
                          const struct upload_spec *spec, struct error *error)
{
    if (!admit_upload(session, error))
        return false;
    struct task *upload = upload_create(session->context->core, spec, session->peer->name, error);
    if (upload == NULL)
        return false;
    upload->upload_id = upload_id;
    list_append(&session->uploads, &upload->in_session);
    return true;
}

static struct task *find_upload(struct session *session, uint64_t id, struct error *error)
{
    struct task *upload = session_find(&session->uploads, id);
    if (upload == NULL)
        error_set(error, ERROR_NOT_FOUND, "upload %" PRIu64 " is not open on this connection", id);
    return upload;
}

bool request_upload_piece(struct session *session, uint64_t upload_id,
                          const struct upload_piece *piece, struct error *error)
{
    struct task *upload = find_upload(session, upload_id, error);
    return upload != NULL && check_admin(session, "load", error) &&
           upload_append(upload, piece, error);
}

bool request_upload_commit(struct session *session, uint64_t upload_id, struct sink sink,
                           uint32_t timeout_ms, struct error *error)
{
    struct task *upload = find_upload(session, upload_id, error);
    if (upload == NULL || !admit_load(session, error))
        return false;
    list_remove(&upload->in_session);
    session_open_task(session, upload, sink, timeout_ms);
    return true;
}

bool request_drop(struct session *session, struct owner_id owner, const char *name,
                  struct sink sink, struct error *error)
{
    if (!check_admin(session, "drop", error) || !check_serving(session, false, error))
        return false;
    struct task *drop =
        drop_create(session->context->core, owner, name, session->peer->name, error);
    if (drop != NULL)
        session_open_task(session, drop, sink, 0);
    return drop != NULL;
}

bool request_query(struct session *session, const struct query *query, struct sink sink,
                   uint32_t timeout_ms, struct error *error)
{
    if (!admit_query(session, error))
        return false;
    struct task *search =
        search_create(&session->context->searches, &session->queues, query, error);
    if (search != NULL)
        session_open_task(session, search, sink, timeout_ms);
    return search != NULL;
}
