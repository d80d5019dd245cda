/* Answers a slot's batch of matches: see kernels/match/match.cl. */
#ifndef DAEMON_ENGINE_OPS_MATCH_H
#define DAEMON_ENGINE_OPS_MATCH_H

#include "daemon/engine/exec.h"

/* The trip must be to a shelf. Returns with the results on the host. */
bool match_run(const struct exec *exec);

#endif
