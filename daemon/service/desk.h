/* What the sessions of one loop share, so that a request touches nothing that other threads write.
 * Only that loop may use it. */
#ifndef DAEMON_SERVICE_DESK_H
#define DAEMON_SERVICE_DESK_H

#include "daemon/service/service.h"
#include "daemon/service/task.h"
#include "proto/arena.h"

/* A loop keeps a buffer for its next request, unless that has grown beyond this. */
#define KEPT_BYTES ((size_t)4 << 20)

struct desk {
    struct service *service;
    struct mailbox mailbox;
    struct arena arena; /* of the request in hand */
    struct list leases;

    /* Gathered for desk_flush(). */
    struct list demands;
    uint64_t requests;
    int64_t open_requests;
};

void desk_init(struct desk *desk, struct service *service, void (*wake)(struct mailbox *mailbox));

/* Passes on the demands and the counts that have gathered. Call it before each poll. */
void desk_flush(struct desk *desk);

/* It must have no session, and no task away. */
void desk_clear(struct desk *desk);

#endif
