/* A resident is one index on one device: its arrays there, whole or as a cache of chunks, and the
 * kernels that search it. Any thread may use it. It changes only by gaining an op's kernels. */
#ifndef DAEMON_ENGINE_RESIDENCY_RESIDENT_H
#define DAEMON_ENGINE_RESIDENCY_RESIDENT_H

#include "daemon/engine/compile.h"

/* A k-d tree or a flat index, or one chunk of it, in device memory. */
struct device_tree {
    struct device *device;
    struct tree_shape shape;
    struct prune_stats prune_stats;
    cl_uint far_margin; /* see kernels/lib/search.h */
    cl_mem parts[TREE_PARTS];

    /* For conversions, or else NULL. Each is [row]. */
    uint32_t rows;
    cl_mem positions, labels;

    /* For FILTER_F16 and FILTER_INT8, or else NULL: their copy of the points, what each leaf or
     * point needs besides, and the kernel that makes both. */
    cl_mem packed_points, packed_scales;
    const struct kernel *pack;
};

/* The device memory that a tree of this shape would take. */
size_t device_tree_size(const struct device_info *device, const struct tree_shape *shape,
                        const struct strategy *strategy);

/* Uploads the whole tree. Given the shape of its first and largest `chunk`, it allocates an empty
 * entry of a chunk cache instead. */
struct device_tree *device_tree_create(struct device *device, const struct tree *tree,
                                       const struct tree_shape *chunk, const struct kernel *pack,
                                       struct error *error);

/* Makes an entry fit to search, after the queue has written a chunk of that shape to its parts. */
bool device_tree_finish(struct device_tree *tree, const struct tree_shape *shape,
                        cl_command_queue queue, struct error *error);

/* Copies a tree that a device has built to the host, where it is still to be measured. `cancel` may
 * be NULL. */
struct tree *device_tree_fetch(const struct device_tree *built, const atomic_bool *cancel,
                               struct error *error);

/* NULL is ignored. */
void device_tree_destroy(struct device_tree *tree);

/* A device, and how it is used. A resident borrows all three. */
struct target {
    struct device *device;
    const struct strategy *strategy;
    struct verifier *verifier; /* or NULL, to use kernels untried */
};

/* How a tree is cut into chunks. Zeroed leaves it whole. */
struct chunking {
    uint32_t leaves, cache_entries;
    struct uploader *const *uploaders; /* the device's */
};

struct resident {
    struct device *device;
    const struct strategy *strategy;
    struct verifier *verifier;
    struct tree_shape shape; /* that kernels are compiled for: see struct variant */
    enum filter filter;
    struct op_kernels kernels[OP_COUNT];

    /* INDEX_KDTREE and INDEX_FLAT. In chunks, `tree` is the top tree, which has a box for each
     * chunk. */
    struct device_tree *tree;
    struct tree *top_tree;
    struct chunk_cache *cache;

    /* INDEX_INVERTED */
    struct corpus_shape corpus;
    cl_mem corpus_parts[CORPUS_PARTS];
};

/* Compiles `op`, and uploads the data. That is borrowed for the resident's life: a device that is
 * the host reads it where it lies. A chunk cache starts empty. It has a filter only if that op
 * uses one. `built` is NULL, or the whole tree as this device has built it: that is taken, even by
 * a failure, and spares the upload. */
struct resident *resident_create(struct target target, const struct dataset *data,
                                 struct chunking chunking, const struct op *op,
                                 struct device_tree *built, struct error *error);

/* Compiles ahead of resident_create(), for the shape of a tree or of its first chunk. */
bool resident_prepare(struct target target, const struct tree_shape *shape, struct error *error);

/* Compiles another op. One thread at a time may do so for each. */
bool resident_compile(struct resident *resident, const struct op *op, struct error *error);

/* NULL is ignored. */
void resident_destroy(struct resident *resident);

#endif
