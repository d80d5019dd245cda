/* Whether a client may do what it asks, and whether the server has room for it now. */
#ifndef DAEMON_SERVER_REQUESTS_H
#define DAEMON_SERVER_REQUESTS_H

#include "daemon/server/session.h"

/* Gives the session the role that its credential has under the desk's policy. If that is none, the
 * connection must end. */
bool session_authorise(struct session *session, struct error *error);

void session_log_denial(const struct session *session, const struct error *error);

/* The session counts already. */
bool admit_connection(const struct session *session, struct error *error);

bool admit_query(const struct session *session, struct error *error);
bool admit_upload(const struct session *session, struct error *error);
bool admit_piece(const struct session *session, struct error *error);
bool admit_commit(const struct session *session, struct error *error);
bool admit_drop(const struct session *session, struct error *error);

/* For what comes after SIGTERM. */
extern const struct error server_stopping;

#endif
