/* Stands in for the host, so that an input always takes the same course. The core's threads
 * become turns on this one, its log goes nowhere, and its allocations fail on item. */
#ifndef TESTS_FUZZ_REQUESTS_FAKE_HOST_H
#define TESTS_FUZZ_REQUESTS_FAKE_HOST_H

#include "daemon/core/core.h"

/* Makes a core without a store. Its workers wait for host_run_batch(). */
struct core *host_create_core(struct engine *engine, uint64_t (*now)(void),
                              const struct core_options *options);

/* Runs the nth waiting job, or the last that one of the pool's threads could have reached. Returns
 * false if there is none. */
bool host_run_job(struct pool *pool, unsigned nth);

/* Has one of the device's free workers serve one batch. Returns false if it cannot. The engine may
 * call this too. */
bool host_run_batch(struct core *core, unsigned device);

/* Fails the nth malloc() or realloc() from now, or with 0 none. calloc() is left to the target. */
void host_fail_allocation(unsigned nth);

#endif
