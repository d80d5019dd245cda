#include "daemon/core/catalogue/joint_plan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Sharing indexes out among several devices is bin packing, so the search needs an end. */
#define MAX_BACKTRACKS (1U << 18)

struct packing_item {
    struct plan_request *request;
    uint64_t least[MAX_DEVICES]; /* that can serve it on each device, or UINT64_MAX */
    uint64_t smallest;           /* of those */
    unsigned device;             /* where the search has put it */
};

struct packing {
    struct engine *engine;
    device_set devices;
    struct catalogue_stats stats; /* of the granted requests */
    size_t count;
    struct packing_item *items;   /* in order of priority */
    struct packing_item *scratch; /* as many, for the search */
};

/* ---- Granting ---- */

static struct reservation reservation_of(const struct plan_request *request)
{
    struct reservation reservation = {.host = plan_request_is_granted(request) ? request->host_bytes
                                                                               : 0};
    memcpy(reservation.devices, request->plan.bytes, sizeof reservation.devices);
    return reservation;
}

/* What is free, and what the request has already. */
static struct reservation room_for(const struct packing *self, const struct plan_request *request)
{
    const struct reservation held = reservation_of(request);
    return budget_available(&self->stats.budget, &held);
}

/* An empty plan takes the grant back. */
static void grant(struct packing *self, struct plan_request *request, const struct plan *plan)
{
    struct reservation held = reservation_of(request);
    self->stats.indexes -= plan_request_is_granted(request);
    request->plan = *plan;
    self->stats.indexes += plan_request_is_granted(request);
    const struct reservation wanted = reservation_of(request);
    budget_change(&self->stats.budget, &held, &wanted);
}

static bool host_has_room(const struct packing *self, const struct plan_request *request)
{
    return self->stats.indexes < self->stats.max_indexes &&
           request->host_bytes <= room_for(self, request).host;
}

static device_set devices_in(const uint64_t bytes[MAX_DEVICES])
{
    device_set devices = 0;
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        devices |= bytes[device] > 0 ? device_bit(device) : 0;
    return devices;
}

/* ---- As before ---- */

static bool grant_former(struct packing *self, struct plan_request *request)
{
    device_set devices = devices_in(request->former) & self->devices;
    const struct reservation room = room_for(self, request);
    struct plan plan;
    bool fits = host_has_room(self, request) &&
                plan_fill(&plan, self->engine, &request->shape, devices, request->former) &&
                plan_fits(&plan, room.devices);
    if (fits)
        grant(self, request, &plan);
    return fits;
}

/* All or none: under other limits, the old shares would favour whichever came first. */
static void grant_all_former(struct packing *self)
{
    bool all_fit = true;
    for (size_t i = 0; all_fit && i < self->count; i++) {
        struct plan_request *request = self->items[i].request;
        all_fit = devices_in(request->former) == 0 || grant_former(self, request);
    }
    for (size_t i = 0; !all_fit && i < self->count; i++)
        grant(self, self->items[i].request, &(struct plan){0});
}

/* ---- At the least ---- */

/* Moves the item on to the first device from its own that has room. The fastest come first. */
static bool find_device(const struct packing *self, struct packing_item *item,
                        const struct reservation *room)
{
    while (item->device < self->engine->device_count &&
           item->least[item->device] > room->devices[item->device])
        item->device++;
    return item->device < self->engine->device_count;
}

static void grant_least(struct packing *self, const struct packing_item *item)
{
    struct plan plan;
    if (plan_fill(&plan, self->engine, &item->request->shape, device_bit(item->device),
                  item->least))
        grant(self, item->request, &plan);
}

static int by_falling_size(const void *first, const void *second)
{
    const struct packing_item *a = first, *b = second;
    return (a->smallest < b->smallest) - (a->smallest > b->smallest);
}

/* Finds a device for each item, by first-fit decreasing with backtracking. */
static bool search(const struct packing *self, struct packing_item *items, size_t count)
{
    struct reservation room = self->stats.budget.limit;
    qsort(items, count, sizeof *items, by_falling_size);
    unsigned backtracks = 0;
    for (struct packing_item *item = items; item < items + count;) {
        if (find_device(self, item, &room)) {
            room.devices[item->device] -= item->least[item->device];
            item++;
            continue;
        }
        if (item == items || ++backtracks > MAX_BACKTRACKS)
            return false;
        item->device = 0;
        item--;
        room.devices[item->device] += item->least[item->device];
        item->device++;
    }
    return true;
}

/* Shrinks and moves the granted requests, if that makes room for one more. */
static void repack_with(struct packing *self, const struct packing_item *newcomer)
{
    uint64_t spare = reservation_on_devices(&self->stats.budget.limit);
    size_t count = 0;
    for (const struct packing_item *item = self->items; item < self->items + self->count; item++) {
        if (item != newcomer && !plan_request_is_granted(item->request))
            continue;
        if (item->smallest > spare)
            return;
        spare -= item->smallest;
        self->scratch[count++] = *item;
    }
    if (!search(self, self->scratch, count))
        return;
    for (size_t i = 0; i < count; i++)
        grant_least(self, &self->scratch[i]);
}

static void add(struct packing *self, const struct packing_item *item)
{
    if (plan_request_is_granted(item->request) || !host_has_room(self, item->request))
        return;
    const struct reservation room = room_for(self, item->request);
    struct packing_item placed = *item;
    if (find_device(self, &placed, &room))
        grant_least(self, &placed);
    else
        repack_with(self, item);
}

/* ---- Sharing out the rest ---- */

/* Gives the request what a load would get now, if that is better than what it has. */
static void improve(struct packing *self, struct plan_request *request, bool may_stream)
{
    if (!plan_request_is_granted(request))
        return;
    const struct reservation room = room_for(self, request);
    struct plan plan;
    /* The second is for one that has found room only on a slower device. */
    if (!plan_make(&plan, self->engine, &request->shape, self->devices, room.devices) &&
        !plan_make(&plan, self->engine, &request->shape, request->plan.placement.devices,
                   room.devices))
        return;
    if (!placement_streams_at_best(&plan.placement) ||
        (may_stream && !plan_fits(&plan, request->plan.bytes)))
        grant(self, request, &plan);
}

/* ---- The whole ---- */

static void add_items(struct packing *self, struct list *requests, bool with_former)
{
    LIST_EACH (link, requests) {
        struct plan_request *request = CONTAINER_OF(link, struct plan_request, link);
        if ((devices_in(request->former) != 0) != with_former)
            continue;
        request->plan = (struct plan){0};
        struct packing_item *item = &self->items[self->count++];
        *item = (struct packing_item){request, .smallest = UINT64_MAX};
        EACH_DEVICE (device, engine_devices(self->engine)) {
            uint64_t least = plan_min_room(self->engine, device, &request->shape);
            bool is_possible = (self->devices & device_bit(device)) != 0 &&
                               least <= self->stats.budget.limit.devices[device];
            item->least[device] = is_possible ? least : UINT64_MAX;
            item->smallest = MIN(item->smallest, item->least[device]);
        }
    }
}

bool plan_jointly(struct list *requests, struct catalogue *catalogue, struct error *error)
{
    size_t count = 0;
    LIST_EACH (link, requests)
        count++;
    struct packing_item *items = calloc(2 * count + 1, sizeof *items);
    if (items == NULL)
        return error_no_memory(error);
    struct packing self = {
        .engine = catalogue->monitor->engine,
        .devices = monitor_alive(catalogue->monitor),
        .stats = catalogue_stats(catalogue),
        .items = items,
        .scratch = items + count,
    };
    add_items(&self, requests, true);
    add_items(&self, requests, false);

    grant_all_former(&self);
    for (size_t i = 0; i < self.count; i++)
        add(&self, &items[i]);
    for (size_t i = 0; i < self.count; i++)
        improve(&self, items[i].request, false);
    for (size_t i = 0; i < self.count; i++)
        improve(&self, items[i].request, true);
    free(items);
    return true;
}
