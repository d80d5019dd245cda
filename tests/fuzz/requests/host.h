/* Stands in for the host, so that an input always takes the same course. The service's threads
 * become turns on this one, its log goes nowhere, and its allocations fail on demand. */
#ifndef TESTS_FUZZ_REQUESTS_HOST_H
#define TESTS_FUZZ_REQUESTS_HOST_H

#include "daemon/service/service.h"

/* Runs the nth waiting job, or the last that one of the pool's threads could have reached. Returns
 * false if there is none. */
bool host_run_job(struct pool *pool, unsigned nth);

/* Has a free runner serve one batch. Returns false if it cannot. The engine may call this too. */
bool host_run_batch(struct service *service);

/* Fails the nth malloc() or realloc() from now, or with 0 none. calloc() is left to the target. */
void host_fail_allocation(unsigned nth);

#endif
