/* Readies a batch's queries for a search: see kernels/route.cl. */
#ifndef DAEMON_ENGINE_ROUTE_H
#define DAEMON_ENGINE_ROUTE_H

#include "daemon/engine/trip.h"

/* Completes a trip whose batch is uploaded. Its queries are sorted if that is worthwhile. */
bool route_batch(struct trip *trip);

#endif
