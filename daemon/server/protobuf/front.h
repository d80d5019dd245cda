/* The protobuf front: the protocol of knnd.proto, on a session. It decodes each request into a
 * spec, and encodes results into frames. What a request means, and whether it is valid, is for the
 * session and the core to say. */
#ifndef DAEMON_SERVER_PROTOBUF_FRONT_H
#define DAEMON_SERVER_PROTOBUF_FRONT_H

#include "daemon/server/session.h"

extern const struct front protobuf_front;

/* Serves one frame's message, which it does not borrow. Returns false if the client broke the
 * protocol or is denied: the peer must then dismiss the session with that error, and close. */
bool protobuf_receive(struct session *session, const uint8_t *message, size_t size,
                      struct error *error);

#endif
