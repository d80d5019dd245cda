/* Drivers finish compiling a kernel only at its first launch, which no client should wait for. */
#ifndef DAEMON_ENGINE_REHEARSAL_H
#define DAEMON_ENGINE_REHEARSAL_H

#include "daemon/engine/toolkit.h"

/* Launches every kernel that a tree of this shape can need, on a tiny one. */
bool rehearse(struct device *device, enum walk walk, const struct tree_shape *shape,
              enum filter filter, struct error *error);

#endif
