/* Answers a slot's batch, which must not be empty: route, walk, and flush what the walk leaves. */
#ifndef DAEMON_ENGINE_SEARCH_H
#define DAEMON_ENGINE_SEARCH_H

#include "daemon/engine/trip.h"

/* From host memory to host memory. The device is idle on return, even after a failure. */
bool search_batch(const struct trip *trip);

/* The same without the copies, for a benchmark: the queries are uploaded, and the results stay. */
bool search_on_device(const struct trip *trip);

#endif
