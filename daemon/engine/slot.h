/* What one batch at a time needs on a device: a queue, pinned host memory, and scratch space.
 * A slot serves any index, and one thread at a time. */
#ifndef DAEMON_ENGINE_SLOT_H
#define DAEMON_ENGINE_SLOT_H

#include "daemon/engine/batch.h"
#include "daemon/engine/resident.h"

struct slot_plan {
    struct batch_size capacity;
    uint32_t leaves; /* of the largest tree that it will route for */
    bool traced;
};

struct slot *slot_create(struct device *device, const struct slot_plan *plan, struct error *error);

/* NULL is ignored. */
void slot_destroy(struct slot *slot);

/* The batch to fill before a run, and to read after it. */
struct batch *slot_batch(struct slot *slot);

/* After a run of a traced slot, one for each query. */
const struct trace *slot_traces(const struct slot *slot);

/* Fills a traced slot's results with rubbish, so that a test notices any that go unwritten. */
bool slot_poison(struct slot *slot, struct error *error);

/* Answers the batch, which must not be empty, and waits for the results. */
bool slot_run(struct slot *slot, const struct resident *resident, enum routing routing,
              struct error *error);

/* The steps of a run, for a benchmark to time. Only slot_wait() waits for them. */
bool slot_upload(struct slot *slot, struct error *error);
bool slot_route(struct slot *slot, const struct resident *resident, enum routing routing,
                struct error *error);
bool slot_walk(struct slot *slot, const struct resident *resident, struct error *error);
bool slot_download(struct slot *slot, const struct resident *resident, struct error *error);
bool slot_wait(struct slot *slot, struct error *error);

#endif
