#include "daemon/engine/path.h"

#include <string.h>

#include "daemon/engine/batch.h"

static const struct tuning tunings[WALKS] = {
    /* Measured on an H100. */
    [WALK_PTX] =
        {
            .name = "ptx",
            .depths = {32, 128, MAX_K},
            .walk_group = 256,
            .queries_per_group = 8,
            .max_walk_groups = UINT32_MAX,
            .queries_per_unit = 64,
            .worth_routing = 16384,
            .route_group = 1024,
            .route_groups_per_unit = 8,
            .route_bins = 12000,
        },
    /* Sizes that any GPU offers. */
    [WALK_PORTABLE] =
        {
            .name = "portable",
            .depths = {32, 128, MAX_K},
            .walk_group = TILE,
            .queries_per_group = 1,
            .max_walk_groups = UINT32_MAX,
            .queries_per_unit = 32,
            .worth_routing = 16384,
            .route_group = 256,
            .route_groups_per_unit = 4,
            .route_bins = 4096,
        },
    /* PoCL would compile again, mid-query, for a grid of 65,535 or more. */
    [WALK_VECTOR] =
        {
            .name = "vector",
            .depths = {MAX_K},
            .walk_group = 1,
            .queries_per_group = 8,
            .max_walk_groups = 2048,
            .queries_per_unit = 16,
            .worth_routing = 1024,
            .route_group = 1,
            .route_groups_per_unit = 2,
            .route_bins = 8000,
        },
};

const struct tuning *walk_tuning(enum walk walk)
{
    return &tunings[walk];
}

bool walk_runs_on(enum walk walk, const struct device_info *device)
{
    return walk != WALK_PTX || device->has_ptx;
}

static bool word_is(const char *word, size_t length, const char *name)
{
    return strlen(name) == length && memcmp(word, name, length) == 0;
}

static bool apply_word(struct path *path, const struct device_info *device, const char *word,
                       size_t length)
{
    for (enum walk walk = 0; walk < WALKS; walk++) {
        if (word_is(word, length, tunings[walk].name)) {
            path->walk = walk;
            return walk_runs_on(walk, device);
        }
    }
    bool routed = word_is(word, length, "routed");
    path->routing = routed ? ROUTE_ALWAYS : ROUTE_NEVER;
    return routed || word_is(word, length, "unrouted");
}

bool path_choose(struct path *path, const struct device_info *device, const char *force,
                 struct error *error)
{
    path->walk = device->has_ptx ? WALK_PTX : device->gpu ? WALK_PORTABLE : WALK_VECTOR;
    path->routing = ROUTE_IF_WORTHWHILE;
    while (force != NULL && *force != '\0') {
        size_t length = strcspn(force, ",");
        if (!apply_word(path, device, force, length))
            return FAIL(error, ERROR_INVALID, "%s has no search path '%.*s'", device->name,
                        (int)length, force);
        force += length + (force[length] == ',');
    }
    return true;
}
