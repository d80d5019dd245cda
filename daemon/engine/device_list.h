/* The devices that a daemon uses, open, and the best first. */
#ifndef DAEMON_ENGINE_DEVICE_LIST_H
#define DAEMON_ENGINE_DEVICE_LIST_H

#include "daemon/engine/placement.h"
#include "daemon/engine/strategy.h"

/* Zeroed is empty. */
struct roster {
    unsigned count;
    struct device *devices[FLEET_SIZE];
    struct path paths[FLEET_SIZE];
};

/* The choices are as for device_choose(), and `force` as for path_choose(). A device that is no use
 * is left out with a warning, unless it is the last. It must be closed, even after a failure. */
bool roster_open(struct roster *roster, const char *const *choices, unsigned count,
                 const char *force, struct error *error);
void roster_close(struct roster *roster);

#endif
