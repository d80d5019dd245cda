/* Answers a slot's batch of charts: see kernels/chart.cl. */
#ifndef DAEMON_ENGINE_CHART_H
#define DAEMON_ENGINE_CHART_H

#include "daemon/engine/trip.h"

/* The trip's resident must be equipped for it. Returns with the totals on the host. */
bool chart_run(struct trip *trip);

#endif
