/* Finds room for an index on its way in, within the catalogue's limits. Any thread may ask. */
#ifndef DAEMON_SERVICE_ROOM_H
#define DAEMON_SERVICE_ROOM_H

#include "daemon/service/catalogue.h"

struct extent {
    struct tree_shape shape;
    uint32_t rows;
    bool is_growing;    /* more rows may come */
    bool is_built;      /* or else it needs the memory of a build too */
    device_set shunned; /* they have failed to take it */
};

/* Whether the index could be published, were it to grow so now. */
bool index_would_fit(const struct index *index, const struct extent *extent, struct error *error);

/* Claims the memory for that, until the index's last release. Sets its placement, unless it is
 * already on the devices. */
bool index_reserve(struct index *index, const struct extent *extent, struct error *error);

#endif
