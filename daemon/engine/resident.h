/* A tree on a device, with the kernels that search it. Any thread may use it. It changes only by
 * gaining kits. */
#ifndef DAEMON_ENGINE_RESIDENT_H
#define DAEMON_ENGINE_RESIDENT_H

#include "daemon/engine/toolkit.h"

struct resident {
    struct tree_shape shape;
    struct effort effort;
    cl_uint far_blur; /* see kernels/search.h */
    uint32_t width;   /* the device's */
    struct toolkit toolkit;
    cl_mem parts[TREE_PARTS];
    cl_mem frames, halves; /* for FILTER_HALVES */

    atomic_bool equipped[ERRANDS];
    struct kit kits[ERRANDS];
};

/* The device memory that a tree of this shape would take. */
size_t resident_size(const struct device_info *device, const struct tree_shape *shape,
                     const struct path *path);

/* Compiles what the walk needs. The tree is borrowed for the resident's life: a device
 * that is the host reads it where it lies. */
struct resident *resident_create(struct device *device, const struct tree *tree,
                                 const struct path *path, struct error *error);

/* NULL is ignored. */
void resident_destroy(struct resident *resident);

#endif
