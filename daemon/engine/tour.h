/* Answers a slot's batch of tours: see kernels/tour.h. */
#ifndef DAEMON_ENGINE_TOUR_H
#define DAEMON_ENGINE_TOUR_H

#include "daemon/engine/trip.h"

/* The trip must be routed, and its resident equipped for it. Returns with the results on the host.
 */
bool tour_run(struct trip *trip);

#endif
