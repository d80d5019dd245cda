/* A tree on a device, with the kernels that search it. Immutable; any thread may use it. */
#ifndef DAEMON_ENGINE_RESIDENT_H
#define DAEMON_ENGINE_RESIDENT_H

#include "daemon/engine/path.h"
#include "daemon/index/tree.h"

enum route_kernel {
    ROUTE_HISTOGRAM,
    ROUTE_SCAN,
    ROUTE_SCATTER,
};

struct resident {
    struct tree_shape shape;
    cl_mem parts[TREE_PARTS];
    const struct tuning *tuning;
    struct program *route;
    struct program *walks[MAX_DEPTHS]; /* by the tuning's depths */
};

/* Compiles whatever is not yet compiled. The tree is borrowed for the resident's life: a device
 * that is the host reads it where it lies. */
struct resident *resident_create(struct device *device, const struct tree *tree, enum walk walk,
                                 struct error *error);

/* NULL is ignored. */
void resident_destroy(struct resident *resident);

#endif
