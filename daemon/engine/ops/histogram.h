/* Answers a slot's batch of charts: see kernels/histogram/histogram.cl. */
#ifndef DAEMON_ENGINE_OPS_HISTOGRAM_H
#define DAEMON_ENGINE_OPS_HISTOGRAM_H

#include "daemon/engine/exec.h"

/* The trip's resident must be equipped for it. Returns with the totals on the host. */
bool chart_run(struct exec *exec);

#endif
