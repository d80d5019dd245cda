/* Whether a client may do what it asks, and whether the server has room for it now. */
#ifndef DAEMON_SERVER_REQUESTS_H
#define DAEMON_SERVER_REQUESTS_H

#include "daemon/server/session.h"

/* Gives the session the role that its credential has under the desk's policy. If that is none, the
 * connection must end. */
bool gate_judge(struct session *session, struct error *error);

void gate_log_denial(const struct session *session, const struct error *error);

/* The session counts already. */
bool gate_admits_connection(const struct session *session, struct error *error);

bool gate_admits_query(const struct session *session, struct error *error);
bool gate_admits_upload(const struct session *session, struct error *error);
bool gate_admits_piece(const struct session *session, struct error *error);
bool gate_admits_commit(const struct session *session, struct error *error);
bool gate_admits_drop(const struct session *session, struct error *error);

/* For what comes after SIGTERM. */
extern const struct error gate_closed;

#endif
