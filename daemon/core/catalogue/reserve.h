/* Reserves memory for an index on its way in, within the catalogue's limits, and puts the index on
 * the devices. Any thread may call these. */
#ifndef DAEMON_CORE_CATALOGUE_RESERVE_H
#define DAEMON_CORE_CATALOGUE_RESERVE_H

#include "daemon/core/catalogue/planner.h"

/* What an index needs room for. */
struct index_size {
    struct dataset_shape shape;
    uint64_t build_size; /* the host memory that it takes besides, until it is built */
    bool is_growing;     /* more rows may come */
    device_set excluded; /* devices that have failed to take it */
    /* Where it goes, unless that has no room or an excluded device. May be NULL. */
    const struct plan *plan;
};

/* Whether the index could be published now, were it of that size. */
bool index_would_fit(const struct index *index, const struct index_size *size, struct error *error);

/* Reserves the memory for that size, until the index's last release. Sets the index's placement,
 * unless it is already on the devices. */
bool index_reserve(struct index *index, const struct index_size *size, struct error *error);

/* Adds a build's scratch on one device to the index's reservation, and takes it off again. It gets
 * at most half of what is free, so that it seldom keeps another load from being resident. */
bool index_reserve_scratch(struct index *index, unsigned device, uint64_t bytes);
void index_release_scratch(struct index *index, unsigned device, uint64_t bytes);

/* Reserves memory, has `make` build or read the index's data while its kernels compile, and uploads
 * that to the devices. Blocks. `make` is NULL if the data is there already; it may change `size`,
 * and reserve that. */
bool index_load(struct index *index, const struct index_size *size,
                bool (*make)(void *context, struct error *error), void *context,
                struct error *error);

#endif
