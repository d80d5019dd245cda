/* The server's figures, as statistics for a client and in Prometheus's text format.
 * docs/monitoring.md explains each. Any thread may call these. */
#ifndef DAEMON_SERVER_METRICS_H
#define DAEMON_SERVER_METRICS_H

#include <stdio.h>

#include "daemon/core/core.h"

/* What the main thread knows, for any other to read. Dates are Unix time. */
struct server_status {
    atomic_bool is_serving; /* the indexes are restored, and the server is not stopping */
    atomic_bool was_reload_good;
    _Atomic uint64_t last_ping; /* that every loop answered, by the core's clock */
    _Atomic uint64_t max_connections, max_queue;
    _Atomic int64_t start_date, expiry_date; /* the second is the certificate's, or 0 */
};

/* Returns NULL if new clients should be sent here, or else a static line that says why not. */
const char *server_why_unready(const struct server_status *status, const struct core *core);

void metrics_write(FILE *out, struct core *core, const struct server_status *status);

#define MAX_STATISTICS 32

struct statistic {
    const char *name;
    uint64_t value;
};

/* Returns how many there are. */
size_t statistics_read(struct core *core, struct statistic statistics[MAX_STATISTICS]);

#endif
