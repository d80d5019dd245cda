/* The devices that a daemon uses, open, and the best first. */
#ifndef DAEMON_ENGINE_DEVICE_LIST_H
#define DAEMON_ENGINE_DEVICE_LIST_H

#include "daemon/engine/placement.h"
#include "daemon/engine/strategy.h"

/* Zeroed is empty. */
struct device_list {
    unsigned count;
    struct device *devices[MAX_DEVICES];
    struct strategy strategies[MAX_DEVICES];
};

/* The choices are as for device_choose(), and `force` as for strategy_choose(). A device that is no
 * use is left out with a warning, unless it is the last. The list must be closed, even after a
 * failure. */
bool device_list_open(struct device_list *list, const char *const *choices, unsigned count,
                      const char *force, struct error *error);
void device_list_close(struct device_list *list);

#endif
