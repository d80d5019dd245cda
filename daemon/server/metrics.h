/* The service's figures in Prometheus's text format. docs/monitoring.md explains each. */
#ifndef DAEMON_SERVER_METRICS_H
#define DAEMON_SERVER_METRICS_H

#include <stdio.h>

#include "daemon/core/core.h"

/* What the thread that runs the server knows, for any other to read. Dates are Unix time. */
struct server_status {
    atomic_bool is_serving; /* its indexes are restored, and it is not stopping */
    atomic_bool was_reload_good;
    _Atomic uint64_t last_ping; /* that every loop answered, by the service's clock */
    _Atomic uint64_t max_connections, max_queue;
    _Atomic int64_t start_date, expiry_date; /* of the certificate; 0 without one */
};

/* Any thread may call these. */

/* Returns NULL if new clients should be sent here, or else a static line that says why not. */
const char *server_why_unready(const struct server_status *status, const struct core *core);

void metrics_write(FILE *out, struct core *core, const struct server_status *status);

#endif
