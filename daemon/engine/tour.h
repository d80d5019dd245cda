/* Answers a slot's batch of any errand but the walk: see kernels/tour.h. */
#ifndef DAEMON_ENGINE_TOUR_H
#define DAEMON_ENGINE_TOUR_H

#include "daemon/engine/trip.h"

/* The batch must be uploaded, and the resident equipped for it. Returns with the results on the
 * host. */
bool tour_run(const struct trip *trip);

#endif
