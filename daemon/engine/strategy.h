/* A strategy is the way that a device searches, and a tuning the values that suit its backend. None
 * of this changes an answer. */
#ifndef DAEMON_ENGINE_STRATEGY_H
#define DAEMON_ENGINE_STRATEGY_H

#include "base/tristate.h"
#include "daemon/engine/opencl/device.h"
#include "daemon/index/kdtree/tree.h"

/* The most builds of k-NN's kernels, each for a range of k. */
#define MAX_K_CLASSES 3

/* Neighbours in one work-group share what their compute unit has cached. For wide rows that is
 * worth larger groups: from this many dimensions in a walk, and this many steps in the float16
 * filter. */
#define WIDE_DIMENSIONS 6
#define WIDE_STEPS 8

struct strategy {
    enum backend backend;
    struct shape_choice shape_choice;
    enum tristate routing;
    enum tristate flushing;   /* of any op that can. If always, a k-NN walk stops after a leaf, */
    uint32_t least_budget;    /* or after this many tiles */
    enum tristate quantising; /* whether the flush filters in float16, and a scan in int8 */
    enum tristate splitting;  /* of a range query into many work items, or a scan's into few */
    enum tristate building;   /* of trees on the device */
    enum tristate converting; /* of rows and results there; if always, however few they are */
    uint64_t slice;           /* unless 0, the bytes of every time slice */
    bool traced;              /* which the slot must have room for */
};

/* How many work-groups a kernel gets. */
struct grid {
    uint32_t group;     /* work-items in each */
    uint32_t per_group; /* elements for each */
    uint32_t most;      /* beyond this many groups, each takes more; 0 for no limit */
};

/* What a search costs, in the time that a busy device takes for the walk to read one tile. */
struct costs {
    double query;     /* taking a query through the flush's rounds */
    double pair;      /* filtering a leaf for it, with a full buffer */
    double f16_pair;  /* that, with the float16 filter */
    double leaf;      /* fetching a leaf, however few wait for it */
    double rounds;    /* a flush's many launches, each of which waits for other batches' */
    double lone_tile; /* reading a tile, if nothing else runs meanwhile */
};

struct tuning {
    const char *name;
    struct k_class {
        uint32_t k;                  /* the largest that it serves; ascending, up to MAX_KNN_K */
        struct grid grid, wide_walk; /* the second, if it differs */
    } k_classes[MAX_K_CLASSES];
    struct grid query_sort, chunk_route, collect, elementwise, exact_filter;
    struct grid f16_filter, wide_f16_filter; /* the second, if it differs */
    struct grid range, short_sort, long_sort;
    uint32_t queries_per_unit; /* that a compute unit works on at once */
    double scan_rate; /* bytes a nanosecond that one reads, at worst, if nothing is pruned */
    /* The bytes that one may read in a time slice, and in a short one: see exec.h. */
    uint64_t slice, low_latency_slice;
    uint32_t least_read;    /* a tile of fewer bytes takes as long as one of so many */
    uint32_t worth_routing; /* the smallest batch that gains by it */
    uint32_t route_levels;
    uint32_t flush_dimensions; /* the fewest in which a flush is worth compiling */
    uint32_t f16_dimensions;   /* and in which float16 is worth its memory */
    uint32_t first_quota;      /* leaves for a query in its first round */
    uint32_t stripes;          /* of a buffer's counter; a power of two, up to MAX_STRIPES */
    struct costs costs;
};

const struct tuning *backend_tuning(enum backend backend);

/* The build of k-NN's kernels that serves this k. */
unsigned k_class_for(const struct tuning *tuning, uint32_t k);

static inline size_t grid_groups(const struct grid *grid, size_t elements)
{
    size_t groups = (elements + grid->per_group - 1) / grid->per_group;
    return grid->most > 0 && groups > grid->most ? grid->most : groups;
}

/* How many queries it takes to occupy the whole device. */
static inline uint32_t strategy_width(const struct strategy *strategy,
                                      const struct device_info *device)
{
    return device->units * backend_tuning(strategy->backend)->queries_per_unit;
}

/* The bytes of a time slice: see exec.h. */
static inline double strategy_slice(const struct strategy *strategy,
                                    const struct device_info *device, bool low_latency)
{
    const struct tuning *tuning = backend_tuning(strategy->backend);
    uint64_t each_unit = low_latency ? tuning->low_latency_slice : tuning->slice;
    return (double)(strategy->slice > 0 ? strategy->slice : each_unit * device->units);
}

/* Whether the device converts rows and results: see struct conversion. A CPU gains nothing by it.
 */
static inline bool strategy_converts(const struct strategy *strategy,
                                     const struct device_info *device)
{
    return device_matches_host(device) && tristate_resolve(strategy->converting, device->gpu);
}

/* The grid for wide rows, if they are that and it has one. */
static inline struct grid grid_widened(struct grid usual, struct grid wide, bool is_wide)
{
    return is_wide && wide.group > 0 ? wide : usual;
}

bool backend_runs_on(enum backend backend, const struct device_info *device);

/* The device's fastest strategy, changed by the words of `force`, which may be NULL. They are
 * joined by commas: a backend's name, or "flat", "rotated", "routed", "flushed", "quantised",
 * "spread", "built" or "converted", or one of those after "un"; or "sliced", for tiny time slices.
 * Only tests and benchmarks force anything. */
bool strategy_choose(struct strategy *strategy, const struct device_info *device, const char *force,
                     struct error *error);

#endif
