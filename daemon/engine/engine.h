/* The engine runs batches on devices. The core sees it as a table of functions, so that tests can
 * stand in for it. */
#ifndef DAEMON_ENGINE_ENGINE_H
#define DAEMON_ENGINE_ENGINE_H

#include "base/error.h"
#include "daemon/engine/batch.h"
#include "daemon/engine/placement.h"
#include "daemon/index/dataset.h"

/* How many batches a device may have under way, so that one's copies overlap another's kernels. */
#define ENGINE_SLOTS 4

/* What a device is capable of. */
struct device_caps {
    const char *name;
    bool gpu;
    bool has_f64;
    int rank;               /* one of a higher rank is another class of device, and far faster */
    uint64_t total_memory;  /* in bytes */
    uint64_t memory;        /* that indexes may take, unless the operator says otherwise */
    uint64_t largest_part;  /* bytes in one array of an index */
    uint32_t width;         /* how many queries it takes to occupy the whole device */
    double scan_rate;       /* bytes of points a nanosecond, for queries that read them all */
    uint32_t min_converted; /* the fewest queries that are worth a conversion; 0 if it makes none */
    _Atomic uint64_t streamed; /* bytes of chunks that have been copied to it so far */
};

/* An index's copies on the devices. */
struct device_index;
/* A tree that a device has built, and that is in no index yet. */
struct device_tree;

/* One batch as the engine is asked to answer it, and how far it has got. */
struct batch_run {
    struct device_index *device_index;
    unsigned device, slot; /* that have the batch */
    unsigned current;      /* the device that it is on, or failed on */
    device_set active;     /* that share a tree's chunks; `device` is among them */

    /* Tells that the batch is not stuck: after each time slice, each step on a chunk, and now and
     * then while it waits for other batches. Returning false, with the error set, stops the batch
     * without results. It may be NULL. */
    bool (*heartbeat)(struct batch_run *run, struct error *error);
    bool low_latency; /* it wants short time slices; a heartbeat may change that */

    /* The run's progress. */
    uint32_t slices;      /* that it has used up */
    uint32_t chunk_steps; /* how many searches of a chunk it has begun */
    uint64_t chunk_time;  /* and their nanoseconds; the rest barely grows with the batch */
};

/* Unless its comment says otherwise, every function blocks, and any thread may call it. */
struct engine {
    const char *name; /* of all its devices */
    struct shape_choice shape_choice;
    unsigned device_count;
    struct device_caps devices[MAX_DEVICES];

    /* The memory that a tree would take on a device. It does not block. */
    uint64_t (*footprint)(struct engine *engine, unsigned device, const struct tree_shape *shape);
    /* Compiles ahead of upload(), for the shape of a tree or of its first chunk. */
    bool (*prepare)(struct engine *engine, unsigned device, const struct tree_shape *shape,
                    struct error *error);

    /* The memory that a device would take to build a tree, besides the tree's own; or 0 if the host
     * should build it. It does not block, and may be NULL, as the next three then are. */
    uint64_t (*build_size)(struct engine *engine, unsigned device, const struct tree_shape *shape);
    /* As tree_build(), in two steps, between which the points may be freed. */
    struct device_tree *(*build)(struct engine *engine, unsigned device,
                                 const struct points *points, bool rotated,
                                 const atomic_bool *cancel, struct error *error);
    struct tree *(*fetch)(const struct device_tree *built, const atomic_bool *cancel,
                          struct error *error);
    void (*discard)(struct device_tree *built);

    /* The data is borrowed until release(). Its tree as it was `built`, or NULL, is taken. A
     * failure sets `failed_device` to the device that it was on. */
    struct device_index *(*upload)(struct engine *engine, const struct dataset *data,
                                   struct device_tree *built, const struct placement *placement,
                                   unsigned *failed_device, struct error *error);
    void (*release)(struct device_index *device_index);
    /* A new index is compiled for default_op(), and for conversions where it can have them. This
     * compiles it for another op, and only one thread at a time may do so for each. */
    bool (*compile_op)(struct engine *engine, unsigned device, struct device_index *device_index,
                       const struct op *op, struct error *error);
    /* These two do not block. */
    device_set (*compiled)(const struct device_index *device_index, const struct op *op);
    struct batch *(*batch_for)(struct engine *engine, unsigned device, unsigned slot,
                               const struct device_index *device_index);
    /* Answers that batch, which is not empty, on devices that have compiled its op. One thread at a
     * time may use a slot. */
    bool (*run)(struct engine *engine, struct batch_run *run, struct error *error);
    /* Whether the device answers at all. One thread at a time may ask each. */
    bool (*probe)(struct engine *engine, unsigned device, struct error *error);
    void (*destroy)(struct engine *engine);
};

static inline device_set engine_devices(const struct engine *engine)
{
    return device_bit(engine->device_count) - 1;
}

static inline bool engine_has_gpu(const struct engine *engine)
{
    bool any = false;
    EACH_DEVICE (device, engine_devices(engine))
        any |= engine->devices[device].gpu;
    return any;
}

struct device_list;
struct verifier;

/* Makes the engine that runs on OpenCL. It borrows the devices and the verifier. A device that
 * cannot be set up is left out with a warning, unless it is the last. */
struct engine *engine_create(const struct device_list *list, struct verifier *verifier,
                             struct error *error);

#endif
