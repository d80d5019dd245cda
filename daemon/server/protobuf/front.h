/* What each request means: from a frame's message to a reply or an open task. */
#ifndef DAEMON_SERVER_PROTOBUF_FRONT_H
#define DAEMON_SERVER_PROTOBUF_FRONT_H

#include "daemon/server/session.h"

/* The message is not borrowed. Returns false if the client broke the protocol or is denied: the
 * peer must dismiss the session with that error, and close. */
bool protobuf_receive(struct session *session, const uint8_t *message, size_t size,
                      struct error *error);

#endif
