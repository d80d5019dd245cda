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
    struct meter *meter;
    struct mailbox mailbox;
    struct arena arena; /* of the request in hand */
    struct list leases;
    const struct error *outage; /* why whatever needs the device is refused for now; or NULL */

    /* Gathered for desk_flush(). The last two are changes to the service's load, and may wrap. */
    struct list demands;
    uint64_t queued, work;

    struct policy policy;
};

/* It is that of the service's `nth` loop. The policy is copied. */
void desk_init(struct desk *desk, struct service *service, unsigned nth,
               const struct policy *policy, void (*wake)(struct mailbox *mailbox));

/* Both are changes, and may wrap. Other loops hear at once only of a large rise in `queued`. */
void desk_add_load(struct desk *desk, uint64_t queued, uint64_t work);

/* Passes on what has gathered. Call it before each poll. */
void desk_flush(struct desk *desk);

/* These are about all loops together. */
static inline bool desk_has_full_queue(const struct desk *desk)
{
    return desk->service->load.queued + desk->queued >= desk->policy.limits.max_queue;
}

static inline bool desk_has_half_full_queue(const struct desk *desk)
{
    return desk->service->load.queued + desk->queued >= desk->policy.limits.max_queue / 2;
}

static inline bool desk_has_full_work(const struct desk *desk)
{
    return desk->service->load.work + desk->work >= desk->policy.limits.max_work;
}

/* It must have no session, and no task away. */
void desk_clear(struct desk *desk);

#endif
