/* One batch's way through a tree in chunks, which may lie on several devices.
 *
 * It goes in passes. Each surveys which chunks its queries need, and visits those with just the
 * queries that need each. A visit is a trip like any other, but for its fewer queries, and it adds
 * to the results that the last one left. For chunks on another device, the batch moves there with
 * those results. */
#ifndef DAEMON_ENGINE_RESIDENCY_CHUNK_SCAN_H
#define DAEMON_ENGINE_RESIDENCY_CHUNK_SCAN_H

#include "daemon/engine/exec.h"
#include "daemon/engine/placement.h"
#include "daemon/engine/residency/chunk_cache.h"

/* A device, and its share of the chunks. */
struct device_share {
    struct slot *slot;
    const struct strategy *strategy;
    struct chunk_cache *cache;
    uint32_t first_chunk, end_chunk;
};

struct chunk_scan {
    struct device_share shares[MAX_DEVICES]; /* zeroed if unused; the shares cover all chunks */

    /* Its own. */
    struct slot *origin, stand_in;
    struct slot *taken; /* that of the stop that it is at, once it has its lock */
};

/* Sets up the trip, which is then uploaded and routed, at the stop that the run is at. That one's
 * slot has the batch. It must be ended, even after a failure: the device is then done with the
 * batch. */
bool chunk_scan_begin(struct chunk_scan *journey, struct exec *exec, struct batch_run *run,
                      struct error *error);
void chunk_scan_end(struct chunk_scan *journey, bool ok);

/* Makes a pass, with that step at each visit. The trip may be on another device afterwards. On a
 * trip without a journey it takes the step once, with all queries. */
bool chunk_scan_pass(struct exec *exec, enum chunk_rule call, bool (*step)(struct exec *visit));

/* The same, but it visits every chunk, with all queries. */
bool chunk_scan_all(struct exec *exec, bool (*step)(struct exec *visit));

#endif
