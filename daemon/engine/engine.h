/* The devices as the service sees them: a table of functions, so that tests can stand in for it. */
#ifndef DAEMON_ENGINE_ENGINE_H
#define DAEMON_ENGINE_ENGINE_H

#include "daemon/engine/batch.h"
#include "daemon/engine/run.h"
#include "daemon/index/dataset.h"

/* How many batches a device may have under way, so that one's copies overlap another's kernels. */
#define ENGINE_SLOTS 4

/* Of one device. */
struct device_caps {
    const char *name;
    bool gpu;
    bool has_f64;
    int rank;                  /* one of a higher rank is another class of device, and far faster */
    uint64_t total_memory;     /* in bytes */
    uint64_t memory;           /* that indexes may take, unless the operator says otherwise */
    uint64_t largest_part;     /* bytes in one array of an index */
    uint32_t width;            /* how many queries it takes to occupy the whole device */
    double scan_rate;          /* bytes of points a nanosecond, for queries that read them all */
    _Atomic uint64_t streamed; /* bytes of chunks that have been copied to it so far */
};

/* Unless one says otherwise, every function blocks, and any thread may call it. */
struct engine {
    const char *name;       /* of all its devices */
    enum tristate rotation; /* for tree_choose_shape() */
    unsigned device_count;
    struct device_caps devices[MAX_DEVICES];

    /* The memory that a tree would take on a device. It does not block. */
    uint64_t (*footprint)(struct engine *engine, unsigned device, const struct tree_shape *shape);
    /* Compiles ahead of upload(), for the shape of a tree or of its first chunk. */
    bool (*prepare)(struct engine *engine, unsigned device, const struct tree_shape *shape,
                    struct error *error);
    /* The tree or corpus is borrowed until evict(). A failure sets `failed_device` to the device
     * that it was on. */
    struct device_index *(*upload)(struct engine *engine, const struct dataset *data,
                                   const struct placement *placement, unsigned *failed_device,
                                   struct error *error);
    void (*release)(struct device_index *device_index);
    /* A new holding is equipped for default_op() alone. This compiles a tree's for another, and
     * only one thread at a time may do so for each. */
    bool (*compile_op)(struct engine *engine, unsigned device, struct device_index *device_index,
                       const struct op *op, struct error *error);
    /* These two do not block. */
    device_set (*compiled)(const struct device_index *device_index, const struct op *op);
    struct batch *(*batch_for)(struct engine *engine, unsigned device, unsigned slot,
                               const struct device_index *device_index);
    /* Answers that batch, which is not empty, on devices that are equipped for it. One thread at a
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

/* The engine that runs on OpenCL devices, which it borrows, with the verifier. One that cannot be
 * set up is left out with a warning, unless it is the last. */
struct engine *engine_create(const struct device_list *devices, struct verifier *verifier,
                             struct error *error);

#endif
