/* A chunk scan runs one batch over a tree in chunks, which may lie on several devices.
 *
 * It goes in passes. Each marks the chunks that the queries need, and takes a step on each of those
 * with just the queries that need it. A step runs as on a whole tree, and adds to the results that
 * the last one left. For chunks on another device, the batch moves there with those results. */
#ifndef DAEMON_ENGINE_RESIDENCY_CHUNK_SCAN_H
#define DAEMON_ENGINE_RESIDENCY_CHUNK_SCAN_H

#include "daemon/engine/exec.h"

/* A device's share of the chunks. */
struct device_share {
    struct slot *slot;
    const struct resident *resident;
    uint32_t first_chunk, end_chunk;
};

/* As exec_batch(), for the batch in the slot of the run's current device. The shares cover all
 * chunks, and those of unused devices are zeroed. */
bool chunk_scan_batch(const struct device_share shares[MAX_DEVICES], struct batch_run *run,
                      struct error *error);

/* Makes a pass, which may leave the batch on another device. On a whole tree it takes the step
 * once, with all queries, so an op need not know which it has. */
bool chunk_scan_pass(struct exec *exec, enum chunk_rule rule, bool (*step)(struct exec *exec));

/* As chunk_scan_pass(), but it takes the step on every chunk, with all queries. */
bool chunk_scan_all(struct exec *exec, bool (*step)(struct exec *exec));

#endif
