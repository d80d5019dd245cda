/* Answers a slot's batch of tours: see kernels/tour.h. */
#ifndef DAEMON_ENGINE_TOUR_H
#define DAEMON_ENGINE_TOUR_H

#include "daemon/engine/trip.h"

/* One for each errand. The trip must be routed, and its resident equipped for it. They return with
 * the results on the host. */
bool tour_count(struct trip *trip);
bool tour_pairs(struct trip *trip);
bool tour_list(struct trip *trip);
bool tour_select(struct trip *trip);

#endif
