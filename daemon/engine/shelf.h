/* A corpus on a device, with the kernels that search it: see kernels/match.cl. Any thread may use
 * it. */
#ifndef DAEMON_ENGINE_SHELF_H
#define DAEMON_ENGINE_SHELF_H

#include "daemon/engine/path.h"
#include "daemon/engine/slot.h"
#include "daemon/index/match/corpus.h"

/* Compiles what it needs, and launches that once. The corpus is borrowed for the shelf's life. */
struct shelf *shelf_create(struct device *device, const struct corpus *corpus,
                           const struct path *path, struct error *error);

/* NULL is ignored. */
void shelf_destroy(struct shelf *shelf);

/* Answers a slot's batch of matches, which must not be empty. It goes from host memory to host
 * memory, and leaves no work under way even if it fails. */
bool shelf_search(const struct shelf *shelf, struct slot *slot, const struct path *path,
                  struct error *error);

#endif
