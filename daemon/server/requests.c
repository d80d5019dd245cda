#include "daemon/server/requests.h"

#include <inttypes.h>

#include "base/log.h"

const struct error server_stopping = {ERROR_BUSY, "the server is stopping"};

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

static bool is_admin(const struct session *session, const char *deed, struct error *error)
{
    if (session->role == ROLE_ADMIN)
        return true;
    error_set(error, ERROR_DENIED, "it takes an admin token to %s an index", deed);
    session_log_denial(session, error);
    return false;
}

static bool is_open(const struct session *session, bool needs_device, struct error *error)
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
    uint64_t most = session->context->policy.limits.max_connections;
    return session->context->core->load.connections <= most ||
           busy("its connections", most, "max-connections", error);
}

bool admit_query(const struct session *session, struct error *error)
{
    const struct limits *limits = &session->context->policy.limits;
    if (!is_open(session, true, error))
        return false;
    if (session->work >= limits->max_client_work)
        return busy("this connection's open queries x k", limits->max_client_work,
                    "max-client-work", error);
    if (loop_context_has_full_work(session->context))
        return busy("its open queries x k", limits->max_work, "max-work", error);
    if (loop_context_has_full_queue(session->context))
        return busy("the bytes of its open requests and unread replies", limits->max_queue,
                    "max-queue", error);
    return true;
}

bool admit_upload(const struct session *session, struct error *error)
{
    const struct limits *limits = &session->context->policy.limits;
    if (!admit_commit(session, error))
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

bool admit_piece(const struct session *session, struct error *error)
{
    return is_admin(session, "load", error);
}

bool admit_commit(const struct session *session, struct error *error)
{
    return is_admin(session, "load", error) && is_open(session, true, error);
}

bool admit_drop(const struct session *session, struct error *error)
{
    return is_admin(session, "drop", error) && is_open(session, false, error);
}
