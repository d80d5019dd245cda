/* Finds room for an index on its way in, within the catalogue's limits. Any thread may ask. */
#ifndef DAEMON_CORE_CATALOGUE_RESERVE_H
#define DAEMON_CORE_CATALOGUE_RESERVE_H

#include "daemon/core/catalogue/catalogue.h"
#include "daemon/core/catalogue/planner.h"

struct index_size {
    struct dataset_shape shape;
    uint64_t build_size; /* the host memory that it takes besides, until it is built */
    bool is_growing;     /* more rows may come */
    device_set excluded; /* they have failed to take it */
    /* Where it goes, unless that has no room or a excluded device. It may be NULL. */
    const struct plan *plan;
};

/* Whether the index could be published, were it to grow so now. */
bool index_would_fit(const struct index *index, const struct index_size *size, struct error *error);

/* Claims the memory for that, until the index's last release. Sets its placement, unless it is
 * already on the devices. */
bool index_reserve(struct index *index, const struct index_size *size, struct error *error);

/* Puts an index on the devices, whether it is built or read. */

/* Claims its memory, has `make` give it data of that outline while its kernels compile, and sets
 * its holding. `make` is NULL if it has the data already. It may change the extent,
 * and claim that. It blocks. */
bool index_load(struct index *index, const struct index_size *size,
                bool (*make)(void *context, struct error *error), void *context,
                struct error *error);

#endif
