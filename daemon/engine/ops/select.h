/* The steps of a radix select that do not depend on what it ranks, and the sort of each query's
 * results: see kernels/select. None waits. */
#ifndef DAEMON_ENGINE_OPS_SELECT_H
#define DAEMON_ENGINE_OPS_SELECT_H

#include "daemon/engine/exec.h"

bool select_compile_narrow(const struct compilation *compilation);
bool select_compile_sort(const struct compilation *compilation);

/* Cuts each selection down by its radix counts. The counters' `unfinished` then says how many need
 * another pass. */
bool select_narrow(const struct exec *exec);

/* Sorts the results that each query has filled, and pads the rest. A row of more than MAX_K results
 * would take one work-group too long, and is left for neighbour_sort(). */
bool select_sort(const struct exec *exec);

#endif
