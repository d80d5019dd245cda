/* Readies a batch's queries for a search: see kernels/route.cl. */
#ifndef DAEMON_ENGINE_ROUTE_H
#define DAEMON_ENGINE_ROUTE_H

#include "daemon/engine/trip.h"

/* Sets `order` to the queries' order of work, or to NULL if they are not worth sorting. */
bool route_batch(const struct trip *trip, cl_mem *order);

#endif
