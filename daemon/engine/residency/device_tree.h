/* A tree on a device, with the kernels that search it. Any thread may use it. It changes only by
 * gaining kits, unless it is a berth for one chunk after another. */
#ifndef DAEMON_ENGINE_RESIDENCY_DEVICE_TREE_H
#define DAEMON_ENGINE_RESIDENCY_DEVICE_TREE_H

#include "daemon/engine/compile.h"

struct device_tree {
    struct tree_shape shape;
    struct prune_stats prune_stats;
    cl_uint far_margin; /* see kernels/lib/search.h */
    uint32_t width;     /* the device's */
    struct toolkit toolkit;
    cl_mem parts[TREE_PARTS];
    cl_mem frames, halves; /* for FILTER_HALVES */

    struct kit kits[OP_COUNT];
};

/* The device memory that a tree of this shape would take. */
size_t resident_size(const struct device_info *device, const struct tree_shape *shape,
                     const struct strategy *strategy);

/* Compiles what the walk needs. The tree is borrowed for the resident's life: a device
 * that is the host reads it where it lies. */
struct device_tree *resident_create(struct device *device, const struct tree *tree,
                                    const struct strategy *strategy, struct error *error);

/* The same for a berth: room for any of the tree's chunks, the first of which has that shape. */
struct device_tree *resident_reserve(struct device *device, const struct tree *tree,
                                     const struct tree_shape *chunk,
                                     const struct strategy *strategy, struct error *error);

/* Makes a berth fit to search, after the queue has written a chunk of that shape to its parts. */
bool resident_settle(struct device_tree *resident, const struct tree_shape *shape,
                     cl_command_queue queue, struct error *error);

/* NULL is ignored. */
void resident_destroy(struct device_tree *resident);

#endif
