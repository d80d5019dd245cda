/* A batch's conversions, on the device: see struct conversion. */
#ifndef DAEMON_ENGINE_OPS_CONVERT_H
#define DAEMON_ENGINE_OPS_CONVERT_H

#include "daemon/engine/exec.h"

/* Once the batch is uploaded, makes the queries that the host has left out. */
bool convert_queries(const struct exec *exec);

/* Once its op has run, writes the replies and sets the outcomes. It waits for the queue. */
bool convert_results(const struct exec *exec);

#endif
