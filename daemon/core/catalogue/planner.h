/* The planner decides where an index goes, from its shape and the room on each device. In order of
 * choice:
 *
 *   whole      on every device that it fits
 *   in chunks  that all stay on the devices, if it is too large for one, or for one allocation
 *   streamed   in chunks, through half of the room: the rest is for others, and for its successor
 *
 * Only the devices of the highest rank count in that choice. The others are its standbys. */
#ifndef DAEMON_CORE_CATALOGUE_PLANNER_H
#define DAEMON_CORE_CATALOGUE_PLANNER_H

#include "daemon/core/catalogue/catalogue.h"

struct plan {
    struct placement placement;
    uint64_t bytes[MAX_DEVICES]; /* that the index takes on each device */
};

static inline bool plan_fits(const struct plan *plan, const uint64_t room[MAX_DEVICES])
{
    bool fits = true;
    EACH_DEVICE (device, plan->placement.devices)
        fits &= plan->bytes[device] <= room[device];
    return fits;
}

/* Returns false if there is no room for the index in any way. */
bool plan_make(struct plan *plan, struct engine *engine, const struct dataset_shape *shape,
               device_set devices, const uint64_t room[MAX_DEVICES]);

/* ---- Many indexes together, so that none takes the room that another needs ----
 *
 * If all fit in the device memory that they had before, they start from that. Any other starts from
 * the least that can serve it, on one device, and the rest shrink to their least if that makes room
 * for it. Then what is free is shared out: first to make indexes resident, and then to those that
 * stream. */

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
 * best, those that have served before come first, and then the earlier. Fails only for lack of
 * memory to work in. */
bool plan_jointly(struct list *requests, struct catalogue *catalogue, struct error *error);

#endif
