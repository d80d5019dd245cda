/* One batch as the engine is asked to answer it, and how far it has got. */
#ifndef DAEMON_ENGINE_RUN_H
#define DAEMON_ENGINE_RUN_H

#include "base/error.h"
#include "daemon/engine/placement.h"

/* An index's copies on the devices. */
struct device_index;

struct batch_run {
    struct device_index *device_index;
    unsigned device, slot; /* that have the batch */
    unsigned current;      /* the device that it is on, or failed on */
    device_set active;     /* that share a tree's chunks; `device` is among them */

    /* Tells that the batch is not stuck: after each time slice, each visit to a chunk, and now and
     * then while it waits for other batches. Returning false, with the error set, stops the
     * batch without results. It may be NULL. */
    bool (*heartbeat)(struct batch_run *run, struct error *error);
    bool low_latency; /* its time slices should be; a heartbeat may change that */

    /* So far. */
    uint32_t slices;      /* that it has used up */
    uint32_t chunk_steps; /* how many searches of a chunk it has begun */
    uint64_t chunk_time;  /* and their nanoseconds; the rest barely grows with the batch */
};

#endif
