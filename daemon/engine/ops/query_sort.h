/* Readies a batch's queries for a search: see kernels/route/query_sort.cl. */
#ifndef DAEMON_ENGINE_OPS_QUERY_SORT_H
#define DAEMON_ENGINE_OPS_QUERY_SORT_H

#include "daemon/engine/exec.h"

/* Completes a trip whose batch is uploaded. Its queries are sorted if that is worthwhile. */
bool route_batch(struct exec *exec);

#endif
