/* The ways to search, and the values that tune each. None of this changes an answer. */
#ifndef DAEMON_ENGINE_PATH_H
#define DAEMON_ENGINE_PATH_H

#include "daemon/engine/device.h"
#include "kernels/layout.h"

/* The most builds of one walk, each for a range of k. */
#define MAX_DEPTHS 3

enum routing {
    ROUTE_IF_WORTHWHILE,
    ROUTE_ALWAYS,
    ROUTE_NEVER,
};

struct path {
    enum walk walk;
    enum routing routing;
};

struct tuning {
    const char *name;
    uint32_t depths[MAX_DEPTHS]; /* the largest k of each build; ascending, up to MAX_K */
    uint32_t walk_group;         /* work-items in a work-group */
    uint32_t queries_per_group;
    uint32_t max_walk_groups;  /* beyond this many, each takes more queries */
    uint32_t queries_per_unit; /* that a compute unit works on at once */
    uint32_t worth_routing;    /* the smallest batch that gains by it */
    uint32_t route_group;
    uint32_t route_groups_per_unit;
    uint32_t route_bins;
};

const struct tuning *walk_tuning(enum walk walk);

bool walk_runs_on(enum walk walk, const struct device_info *device);

/* The device's fastest path, changed by the words of `force`, which may be NULL: a walk's name,
 * "routed" or "unrouted", joined by commas. Only tests and benchmarks force anything. */
bool path_choose(struct path *path, const struct device_info *device, const char *force,
                 struct error *error);

#endif
