/* Answers a slot's batch of the k nearest: it walks, and flushes what the walk leaves. The trip
 * must be routed. */
#ifndef DAEMON_ENGINE_OPS_KNN_H
#define DAEMON_ENGINE_OPS_KNN_H

#include "daemon/engine/exec.h"

/* Returns with the results on the host. */
bool walk_run(struct exec *exec);

/* Leaves them on the device, and is not for a journey. */
bool walk_on_device(const struct exec *exec);

#endif
