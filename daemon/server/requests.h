/* What a session does with each request, in whatever protocol it came: checks that the client may
 * ask it and that the server has room, and hands it to the core. A front decodes a request, calls
 * one of these, and encodes the outcome. */
#ifndef DAEMON_SERVER_REQUESTS_H
#define DAEMON_SERVER_REQUESTS_H

#include "daemon/core/catalogue/change.h"
#include "daemon/server/session.h"

/* ---- Connections ---- */

/* The error for whatever comes after SIGTERM. */
extern const struct error server_stopping;

/* Whether the server has room for a new session, which counts already. */
bool admit_connection(const struct session *session, struct error *error);

/* Gives the session the role that its credential has under the loop's policy. If that is none, the
 * connection must end. */
bool session_authorise(struct session *session, struct error *error);

void session_log_denial(const struct session *session, const struct error *error);

/* ---- Regions ---- */

/* The largest region that the session could have, or 0. */
uint64_t session_max_region(const struct session *session);

/* Gives the session its region, sends that to the client, and sets the proof that it starts with.
 */
bool request_share(struct session *session, uint64_t size, struct bytes name, uint32_t local_id,
                   uint8_t proof[WIRE_PROOF_SIZE], struct error *error);

/* Both find a span in the session's region: one that a request reads, and one for its results. */
bool session_find_input(struct session *session, struct wire_span span, struct bytes *input,
                        struct error *error);
bool session_find_room(const struct session *session, struct wire_span span, struct room *room,
                       struct error *error);

/* ---- Requests that are done on return ---- */

bool request_hello(struct session *session, const char *token, struct error *error);

/* Creates the owner, unless it is NO_OWNER, and removes any other that the session kept alive. */
bool request_keep_alive(struct session *session, struct owner_id owner, struct error *error);

void request_cancel(struct session *session, uint64_t id);

bool request_upload_begin(struct session *session, uint64_t upload_id,
                          const struct upload_spec *spec, struct error *error);

/* If a piece or a commit fails, even in the front, the front must discard its upload. Otherwise a
 * later commit would publish it with a piece missing. */
bool request_upload_piece(struct session *session, uint64_t upload_id,
                          const struct upload_piece *piece, struct error *error);

/* ---- Requests that open a task, which replies through the sink unless they return false ---- */

bool request_upload_commit(struct session *session, uint64_t upload_id, struct sink sink,
                           uint32_t timeout_ms, struct error *error);

bool request_drop(struct session *session, struct owner_id owner, const char *name,
                  struct sink sink, struct error *error);

bool request_query(struct session *session, const struct query *query, struct sink sink,
                   uint32_t timeout_ms, struct error *error);

#endif
