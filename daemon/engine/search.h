/* Answers a slot's batch, which must not be empty, whatever its op. */
#ifndef DAEMON_ENGINE_SEARCH_H
#define DAEMON_ENGINE_SEARCH_H

#include "daemon/engine/residency/chunk_scan.h"

/* These three go from host memory to host memory, and leave no work under way even if they fail.
 * Of the run they need only its heartbeat and what follows that, so a zeroed one will do. */
bool search_batch(struct slot *slot, const struct device_tree *resident,
                  const struct strategy *strategy, struct batch_run *run, struct error *error);
bool search_shelf(struct slot *slot, const struct device_corpus *shelf,
                  const struct strategy *strategy, struct batch_run *run, struct error *error);
bool search_chunks(struct chunk_scan *journey, struct batch_run *run, struct error *error);

/* A walk without the copies, for a benchmark: the queries are uploaded, and the results stay. */
bool search_on_device(struct slot *slot, const struct device_tree *resident,
                      const struct strategy *strategy, struct error *error);

#endif
