/* The steps that every selection shares, whatever it ranks: see kernels/select/select_narrow.cl and
 * sort.cl. None waits. */
#ifndef DAEMON_ENGINE_OPS_SELECT_H
#define DAEMON_ENGINE_OPS_SELECT_H

#include "daemon/engine/exec.h"

/* Cuts each sieve down by its census, and counts in the tally those that need another. */
bool ranking_narrow(const struct exec *exec, const struct kit *kit);

/* Sorts the results that each query has filled, and pads the rest. */
bool ranking_sort(const struct exec *exec, const struct kit *kit);

#endif
