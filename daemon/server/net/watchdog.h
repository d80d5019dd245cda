/* The watchdog checks the devices and the loops from the main thread, and reports to the log, the
 * HTTP probes and systemd's own watchdog. */
#ifndef DAEMON_SERVER_NET_WATCHDOG_H
#define DAEMON_SERVER_NET_WATCHDOG_H

#include "daemon/server/metrics.h"
#include "daemon/server/net/loop.h"

struct watchdog {
    struct core *core;
    struct loops *loops;
    struct server_status *status;
    enum health_state health;      /* of the best device */
    bool is_probed, is_supervised; /* by HTTP, by systemd; with neither, loops are not pinged */
    uint64_t ping_interval, next_ping;
};

/* All are borrowed. */
void watchdog_init(struct watchdog *watchdog, struct core *core, struct loops *loops,
                   struct server_status *status);

/* How often to call watchdog_tick(), in nanoseconds. */
uint64_t watchdog_interval(const struct watchdog *watchdog);

/* Returns false once every device is lost. */
bool watchdog_tick(struct watchdog *watchdog);

/* Ends the process with a failure, unless it has ended by then: stopping waits for the devices.
 * A second call can only bring that time forward. */
void watchdog_limit_exit(const struct watchdog *watchdog);

#endif
