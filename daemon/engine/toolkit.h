/* The compiled kernels that search trees of one shape along one path. */
#ifndef DAEMON_ENGINE_TOOLKIT_H
#define DAEMON_ENGINE_TOOLKIT_H

#include "daemon/engine/path.h"
#include "daemon/index/tree.h"

/* Each program's kernels. */
enum {
    ROUTE_ROTATE,
    ROUTE_HISTOGRAM,
    ROUTE_SCAN,
    ROUTE_SCATTER
};
enum {
    WALK_TREE,
    WALK_MERGE
};
enum {
    BUFFERS_ALLOT,
    BUFFERS_SEAT
};
enum {
    FILTER_LEAVES,
    FILTER_PACK
};

enum filter {
    FILTER_NONE, /* the walk finishes every query */
    FILTER_EXACT,
    FILTER_HALVES,
};

/* The device owns the programs. */
struct toolkit {
    const struct tuning *tuning;
    enum filter filter_kind;
    const struct grid *filter_grid;
    struct program *route;
    struct program *walks[MAX_DEPTHS];         /* by the tuning's depths */
    struct program *enlist, *buffers, *filter; /* unless there is no filter */
};

enum filter toolkit_filter(const struct device_info *device, const struct tree_shape *shape,
                           const struct path *path);

/* The sizes of what FILTER_HALVES adds to a tree. */
size_t frames_size(const struct tree_shape *shape);
size_t halves_size(const struct tree_shape *shape);

/* Compiles whatever is not yet compiled. */
bool toolkit_get(struct toolkit *toolkit, struct device *device, const struct tree_shape *shape,
                 const struct path *path, struct error *error);

#endif
