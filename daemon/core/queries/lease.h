/* One reference to an index, shared by all of a loop's open searches of it. A busy loop therefore
 * takes neither the catalogue's lock nor the index's count. */
#ifndef DAEMON_CORE_QUERIES_LEASE_H
#define DAEMON_CORE_QUERIES_LEASE_H

#include "daemon/server/session.h"

struct index_ref {
    struct index *index;
    size_t holders;
    struct list in_context;
};

/* Returns a lease on the index that has this name now, or NULL. */
struct index_ref *lease_take(struct loop_context *context, struct owner_id owner, const char *name,
                             struct error *error);
void lease_release(struct index_ref *index_ref);

#endif
