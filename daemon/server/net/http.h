/* The HTTP server for /metrics, /livez and /readyz. It has a thread of its own, so that no load can
 * delay a probe. */
#ifndef DAEMON_SERVER_NET_HTTP_H
#define DAEMON_SERVER_NET_HTTP_H

#include "daemon/server/metrics.h"
#include "daemon/server/net/listener.h"

struct http {
    struct MHD_Daemon *server; /* NULL unless it runs */
    struct listen_socket sock;
    struct core *core;
    const struct server_status *status;
};

/* Takes the socket, even if it fails. The rest is borrowed. */
bool http_start(struct http *http, const struct listen_socket *sock, struct core *core,
                const struct server_status *status, struct error *error);

/* Does nothing to a zeroed server. */
void http_stop(struct http *http);

#endif
