/* A device as the service sees it: a table of functions, so that tests can stand in for it. */
#ifndef DAEMON_ENGINE_ENGINE_H
#define DAEMON_ENGINE_ENGINE_H

#include "daemon/engine/batch.h"
#include "daemon/index/tree.h"

/* How many batches may be under way at once, so that one's copies overlap another's kernels. */
#define ENGINE_SLOTS 4

/* A tree's copy on the device. */
struct resident;

/* Every function blocks, and any thread may call it. */
struct engine {
    const char *name;
    bool gpu;
    bool has_f64;
    uint64_t memory;       /* bytes that indexes may take, unless the operator says otherwise */
    uint64_t largest_part; /* bytes in one array of a tree */
    uint32_t width;        /* how many queries it takes to occupy the whole device */
    double scan_rate;      /* bytes of points a nanosecond, for queries that read them all */
    enum choice rotation;  /* for tree_plan() */
    struct batch *batches[ENGINE_SLOTS]; /* one for each slot */

    /* The device memory that a tree would take. This one does not block. */
    uint64_t (*footprint)(struct engine *engine, const struct tree_shape *shape);
    /* Compiles ahead of admit(), so that no query waits for a compiler. */
    bool (*prepare)(struct engine *engine, const struct tree_shape *shape, struct error *error);
    /* The tree is borrowed until evict(). */
    struct resident *(*admit)(struct engine *engine, const struct tree *tree, struct error *error);
    void (*evict)(struct resident *resident);
    /* A new resident is equipped for the walk alone. This compiles for another errand, and only one
     * thread at a time may do so for each. */
    bool (*equip)(struct engine *engine, struct resident *resident, enum errand errand,
                  struct error *error);
    /* This one does not block. */
    bool (*is_equipped)(const struct resident *resident, enum errand errand);
    /* Answers the slot's batch, which is not empty, and for which the resident is equipped. One
     * thread at a time may use a slot. */
    bool (*run)(struct engine *engine, unsigned slot, const struct resident *resident,
                struct error *error);
    /* Whether the device answers at all. One thread at a time may ask. */
    bool (*probe)(struct engine *engine, struct error *error);
    void (*destroy)(struct engine *engine);
};

struct device;
struct path;

/* The engine that runs on an OpenCL device, which it borrows. */
struct engine *engine_create(struct device *device, const struct path *path, struct error *error);

#endif
