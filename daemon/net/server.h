/* The main thread, from its first listener to the signal that ends it. The loops do the rest. */
#ifndef DAEMON_NET_SERVER_H
#define DAEMON_NET_SERVER_H

#include "daemon/net/loop.h"

#define MAX_LISTENERS 16

struct server_options {
    const char *addresses[MAX_LISTENERS];
    size_t address_count;
    uint32_t loops;
};

/* Listens, tells the operator and systemd that it is ready, and serves until SIGTERM or SIGINT.
 * When it returns, the service has no session and no task. */
bool server_run(struct service *service, const struct server_options *options, struct error *error);

#endif
