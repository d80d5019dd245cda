/* The event loop, from its first listener to the signal that ends it. */
#ifndef DAEMON_NET_SERVER_H
#define DAEMON_NET_SERVER_H

#include "daemon/service/service.h"

#define MAX_LISTENERS 16

/* Listens, tells the operator and systemd that it is ready, and serves until SIGTERM or SIGINT.
 * When it returns, the service has no session and no task. */
bool server_run(struct service *service, const char *const *addresses, size_t count,
                struct error *error);

#endif
