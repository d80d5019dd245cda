/* What each request means: from a frame's message to a reply or an open task. */
#ifndef DAEMON_SERVICE_REQUEST_H
#define DAEMON_SERVICE_REQUEST_H

#include "daemon/service/session.h"

/* The message is not borrowed. Returns false if the client broke the protocol: it has been told,
 * and the peer must close. */
bool request_receive(struct session *session, const uint8_t *message, size_t size);

#endif
