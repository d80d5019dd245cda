/* A device with all that it needs to serve any index. Any thread may use it. */
#ifndef DAEMON_ENGINE_STATION_H
#define DAEMON_ENGINE_STATION_H

#include "daemon/engine/engine.h"
#include "daemon/engine/porter.h"
#include "daemon/engine/probe.h"
#include "daemon/engine/slot.h"
#include "daemon/engine/toolkit.h"

struct station {
    struct device *device;
    struct path path;
    struct traits *traits;
    struct slot *slots[ENGINE_SLOTS];
    struct probe probe;

    /* The annex is for trees in chunks, so most daemons never open it. */
    pthread_mutex_t annex_lock;
    struct slot *annex[ENGINE_SLOTS];
    struct porter *porters[PORTERS];

    /* By type, dimensions, norm, whether periodic, rotated or chunked, and filter. */
    atomic_bool prepared[SCALAR_F64 + 1][MAX_DIMENSIONS + 1][NORMS][2][2][2][FILTER_HALVES + 1];
};

/* Fills in the traits. It borrows them and the device. */
struct station *station_create(struct device *device, const struct path *path,
                               struct traits *traits, struct error *error);
void station_destroy(struct station *station);

/* Compiles the walk for trees of that shape, and launches it once. */
bool station_prepare(struct station *station, const struct tree_shape *shape, struct error *error);

/* Unless it is open. A roomy one takes larger batches; stations that share a tree must agree. */
bool station_open_annex(struct station *station, bool roomy, struct error *error);

#endif
