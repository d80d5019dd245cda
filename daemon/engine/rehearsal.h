/* Drivers finish compiling a kernel only at its first launch, which no client should wait for. */
#ifndef DAEMON_ENGINE_REHEARSAL_H
#define DAEMON_ENGINE_REHEARSAL_H

#include "daemon/engine/resident.h"
#include "daemon/engine/shelf.h"

/* Launches every kernel that a walk through a tree of this shape can need, on a tiny one. */
bool rehearse_walk(struct device *device, enum walk walk, const struct tree_shape *shape,
                   enum filter filter, struct error *error);

/* Launches every kernel of one of the resident's kits. */
bool rehearse_errand(struct device *device, enum walk walk, const struct resident *resident,
                     enum errand errand, struct error *error);

/* Launches every kernel of the shelf's kit. */
bool rehearse_match(struct device *device, enum walk walk, const struct shelf *shelf,
                    struct error *error);

/* Launches the kernels that are a map's alone. */
bool rehearse_summons(struct device *device, enum walk walk, const struct resident *map,
                      struct error *error);

#endif
