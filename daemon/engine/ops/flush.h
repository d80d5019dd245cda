/* Finishes the queries that the walk left, in the rounds that kernels/flush/flush.h describes. */
#ifndef DAEMON_ENGINE_OPS_FLUSH_H
#define DAEMON_ENGINE_OPS_FLUSH_H

#include "daemon/engine/exec.h"

/* The slot's UNFINISHED lists `count` of them. The last kernels may still be running on return. */
bool flush_run(const struct exec *exec, uint32_t count);

#endif
