/* Places many indexes together, so that none takes the room that another needs.
 *
 * If all fit in the device memory that they had before, they start from that. Any other starts from
 * the least that can serve it, on one device, and the rest shrink to their least if that makes room
 * for it. Then what is free is shared out: first to make indexes resident, and then to those that
 * stream. */
#ifndef DAEMON_CORE_CATALOGUE_JOINT_PLAN_H
#define DAEMON_CORE_CATALOGUE_JOINT_PLAN_H

#include "daemon/core/catalogue/catalogue.h"
#include "daemon/core/catalogue/planner.h"

struct plan_request {
    struct list link;
    struct dataset_shape shape;
    uint64_t host_bytes;
    uint64_t former[MAX_DEVICES]; /* its bytes on each device when it last served, or zeros */
    struct plan plan;             /* the result, which has no devices if it was left out */
};

static inline bool plan_request_is_granted(const struct plan_request *request)
{
    return request->plan.placement.devices != 0;
}

/* Plans a list of requests within the limits of an empty catalogue. Where not all can have the
 * best, those with a former claim come first, and then the earlier. It fails only for lack of
 * memory to work in. */
bool plan_jointly(struct list *requests, struct catalogue *catalogue, struct error *error);

#endif
