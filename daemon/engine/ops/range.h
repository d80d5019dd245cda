/* Answers a slot's batch of tours: see kernels/range/traversal.h. */
#ifndef DAEMON_ENGINE_OPS_RANGE_H
#define DAEMON_ENGINE_OPS_RANGE_H

#include "daemon/engine/exec.h"

/* One for each op. The trip must be routed, and its resident equipped for it. They return with
 * the results on the host. */
bool tour_count(struct exec *exec);
bool tour_pairs(struct exec *exec);
bool tour_list(struct exec *exec);
bool tour_select(struct exec *exec);

#endif
