/* Keeps an eye on the devices and the loops, from the main thread, and tells the operator, the
 * probes and systemd's watchdog what it sees. */
#ifndef DAEMON_NET_WARDEN_H
#define DAEMON_NET_WARDEN_H

#include "daemon/net/loop.h"
#include "daemon/server/metrics.h"

struct warden {
    struct core *core;
    struct loops *loops;
    struct server_status *status;
    enum health_state condition;  /* of the best device */
    bool is_probed, has_watchdog; /* without either, idle loops are left asleep */
    uint64_t roll_interval, next_roll;
};

/* All are borrowed. */
void warden_init(struct warden *warden, struct core *core, struct loops *loops,
                 struct server_status *status);

/* How often to call warden_patrol(), in nanoseconds. */
uint64_t warden_interval(const struct warden *warden);

/* Returns false once every device is lost. */
bool warden_patrol(struct warden *warden);

/* Ends the process with a failure, unless it has ended by then: stopping waits for the devices.
 * A second call can only bring that time forward. */
void warden_limit_exit(const struct warden *warden);

#endif
