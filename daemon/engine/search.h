/* Answers a slot's batch, which must not be empty. The walk's errand is to route, walk, and flush
 * what the walk leaves; the others are tours. */
#ifndef DAEMON_ENGINE_SEARCH_H
#define DAEMON_ENGINE_SEARCH_H

#include "daemon/engine/trip.h"

/* From host memory to host memory. The device is idle on return, even after a failure. */
bool search_batch(const struct trip *trip);

/* A walk without the copies, for a benchmark: the queries are uploaded, and the results stay. */
bool search_on_device(const struct trip *trip);

#endif
