#include "daemon/core/catalogue/planner.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/core/catalogue/kind.h"
#include "daemon/index/kdtree/chunk.h"

/* One cache entry is searched while the next is filled. */
#define MIN_CACHE_ENTRIES 2U
/* To stream at full speed, transfers must be able to run ahead of the slowest batch. */
#define AMPLE_CACHE_ENTRIES 4U
/* Cache entries are all of one size, so the last chunk's may be nearly empty. */
#define MIN_CHUNKS 8U
/* Each chunk costs every batch a few launches. Beyond this many, they would gain little on
 * streaming. */
#define MAX_RESIDENT_CHUNKS 256U
/* A lone query waits for whole chunks: about 10 ms for each of this size. */
#define MAX_STREAMED_CHUNK (UINT64_C(256) << 20)

struct placement_problem {
    struct engine *engine;
    const struct dataset_shape *shape;
    const struct tree_shape *tree; /* the shape's, if its kind has chunks */
    device_set devices, best;      /* that can run it, and those of the highest rank */
    const uint64_t *room;
    unsigned stream_percent; /* of the room */
};

/* The shape's bytes on a device, or UINT64_MAX if the device cannot allocate one of its arrays. */
static uint64_t size_on(struct engine *engine, unsigned device, const struct dataset_shape *shape)
{
    if (shape->largest_part > engine->devices[device].largest_part)
        return UINT64_MAX;
    return kind_ops(shape->kind)->footprint(engine, device, shape);
}

static bool plan_whole(struct plan *plan, const struct placement_problem *problem)
{
    *plan = (struct plan){0};
    EACH_DEVICE (device, problem->devices) {
        uint64_t bytes = size_on(problem->engine, device, problem->shape);
        if (bytes < UINT64_MAX && bytes <= problem->room[device]) {
            plan->placement.devices |= device_bit(device);
            plan->bytes[device] = bytes;
        }
    }
    return (plan->placement.devices & problem->best) != 0;
}

/* ---- Chunks ---- */

static uint64_t cache_entry_size(const struct placement_problem *problem, unsigned device,
                                 uint32_t leaves)
{
    const struct dataset_shape chunk =
        dataset_shape_of_tree(chunk_shape(problem->tree, leaves, 0), 0);
    return size_on(problem->engine, device, &chunk);
}

/* Gives each device as many cache entries as that percentage of its room holds, if that is enough
 * to work with. Returns how many the best devices have in all. */
static uint32_t cut_into_chunks(struct placement *placement,
                                const struct placement_problem *problem, uint32_t leaves,
                                unsigned percent)
{
    uint64_t top_tree = chunk_top_tree_shape(problem->tree, leaves).size;
    *placement =
        (struct placement){.chunks = chunk_count(problem->tree, leaves), .chunk_leaves = leaves};
    EACH_DEVICE (device, problem->devices) {
        uint64_t room = problem->room[device] - MIN(top_tree, problem->room[device]);
        uint64_t size = cache_entry_size(problem, device, leaves);
        if (room / size < MIN_CACHE_ENTRIES)
            continue;
        bool is_standby = (problem->best & device_bit(device)) == 0;
        uint64_t cache_entries = is_standby ? 0 : MIN(room / size, UINT32_MAX) * percent / 100;
        placement->cache_entries[device] =
            (uint32_t)MAX(MIN(cache_entries, placement->chunks), MIN_CACHE_ENTRIES);
        placement->devices |= device_bit(device);
        placement->standby |= is_standby ? device_bit(device) : 0;
    }
    return placement_cache_entries(placement, problem->best);
}

static uint32_t largest_chunk(const struct tree_shape *shape)
{
    uint32_t leaves = 1;
    while (leaves * 2 * MIN_CHUNKS <= shape->leaves)
        leaves *= 2;
    return leaves;
}

static bool plan_resident(struct placement *placement, const struct placement_problem *problem)
{
    for (uint32_t leaves = largest_chunk(problem->tree);
         leaves > 0 && chunk_count(problem->tree, leaves) <= MAX_RESIDENT_CHUNKS; leaves /= 2) {
        uint32_t cache_entries = cut_into_chunks(placement, problem, leaves, 100);
        if (cache_entries < placement->chunks)
            continue;
        EACH_DEVICE (device, placement->devices & problem->best) {
            uint32_t share =
                howmany(placement->cache_entries[device] * placement->chunks, cache_entries);
            placement->cache_entries[device] = MAX(share, MIN_CACHE_ENTRIES);
        }
        return true;
    }
    return false;
}

static bool streams_well(const struct placement *placement, const struct placement_problem *problem)
{
    bool any = false;
    EACH_DEVICE (device, placement->devices & problem->best)
        any |= placement->cache_entries[device] >= AMPLE_CACHE_ENTRIES &&
               cache_entry_size(problem, device, placement->chunk_leaves) <= MAX_STREAMED_CHUNK;
    return any;
}

/* The largest chunks that stream well, or else the smallest that have room. */
static bool plan_streamed(struct placement *placement, const struct placement_problem *problem)
{
    bool found = false;
    for (uint32_t leaves = largest_chunk(problem->tree);
         leaves > 0 && chunk_count(problem->tree, leaves) <= MAX_CHUNKS; leaves /= 2) {
        struct placement smaller;
        if (cut_into_chunks(&smaller, problem, leaves, problem->stream_percent) == 0)
            continue;
        *placement = smaller;
        found = true;
        if (streams_well(placement, problem))
            break;
    }
    return found;
}

static bool plan_chunks(struct plan *plan, const struct placement_problem *problem)
{
    struct placement *placement = &plan->placement;
    *plan = (struct plan){0};
    if (!plan_resident(placement, problem) && !plan_streamed(placement, problem))
        return false;
    uint32_t leaves = placement->chunk_leaves;
    EACH_DEVICE (device, placement->devices)
        plan->bytes[device] =
            chunk_top_tree_shape(problem->tree, leaves).size +
            placement->cache_entries[device] * cache_entry_size(problem, device, leaves);
    return true;
}

/* ---- Plans ---- */

/* A stream may take that percentage of the room: all of it, where the room is the index's alone. */
static bool solve(struct plan *plan, struct engine *engine, const struct dataset_shape *shape,
                  device_set devices, const uint64_t *room, unsigned stream_percent)
{
    struct placement_problem problem = {engine, shape, &shape->tree, .room = room,
                                        .stream_percent = stream_percent};
    int rank = INT_MIN;
    EACH_DEVICE (device, devices) {
        const struct device_caps *caps = &engine->devices[device];
        if (shape->needs_f64 && !caps->has_f64)
            continue;
        problem.devices |= device_bit(device);
        if (caps->rank > rank)
            problem.best = 0;
        rank = MAX(rank, caps->rank);
        problem.best |= caps->rank == rank ? device_bit(device) : 0;
    }
    return plan_whole(plan, &problem) ||
           (kind_ops(shape->kind)->has_chunks && plan_chunks(plan, &problem));
}

bool plan_make(struct plan *plan, struct engine *engine, const struct dataset_shape *shape,
               device_set devices, const uint64_t room[MAX_DEVICES])
{
    return solve(plan, engine, shape, devices, room, 50);
}

/* The least room in which that device alone can serve the index, or UINT64_MAX. */
static uint64_t plan_min_room(struct engine *engine, unsigned device,
                              const struct dataset_shape *shape)
{
    if (shape->needs_f64 && !engine->devices[device].has_f64)
        return UINT64_MAX;
    uint64_t min_room = size_on(engine, device, shape);
    if (!kind_ops(shape->kind)->has_chunks)
        return min_room;
    const struct tree_shape *tree = &shape->tree;
    const struct placement_problem problem = {.engine = engine, .tree = tree};
    for (uint32_t leaves = largest_chunk(tree);
         leaves > 0 && chunk_count(tree, leaves) <= MAX_CHUNKS; leaves /= 2) {
        uint64_t entry = cache_entry_size(&problem, device, leaves);
        if (entry < UINT64_MAX)
            min_room =
                MIN(min_room, chunk_top_tree_shape(tree, leaves).size + MIN_CACHE_ENTRIES * entry);
    }
    return min_room;
}

/* ---- Joint plans ---- */

/* Sharing indexes out among several devices is bin packing, so the search needs an end. */
#define MAX_BACKTRACKS (1U << 18)

struct packing_item {
    struct plan_request *request;
    uint64_t min_room[MAX_DEVICES]; /* that can serve it on each device, or UINT64_MAX */
    uint64_t smallest;              /* of those rooms */
    unsigned device;                /* where the search has put it */
};

struct packing {
    struct engine *engine;
    device_set devices;
    struct catalogue_stats stats; /* of the granted requests */
    size_t count;
    struct packing_item *items;   /* in order of priority */
    struct packing_item *scratch; /* as many, for the search */
};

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

/* ---- Each index as it was before the restart ---- */

static bool grant_former(struct packing *self, struct plan_request *request)
{
    device_set devices = devices_in(request->former) & self->devices;
    const struct reservation room = room_for(self, request);
    struct plan plan;
    bool fits = host_has_room(self, request) &&
                solve(&plan, self->engine, &request->shape, devices, request->former, 100) &&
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

/* ---- Each index in the least room ---- */

/* Moves the item on to the first device from its own that has room. The fastest come first. */
static bool find_device(const struct packing *self, struct packing_item *item,
                        const struct reservation *room)
{
    while (item->device < self->engine->device_count &&
           item->min_room[item->device] > room->devices[item->device])
        item->device++;
    return item->device < self->engine->device_count;
}

static void grant_min_room(struct packing *self, const struct packing_item *item)
{
    struct plan plan;
    if (solve(&plan, self->engine, &item->request->shape, device_bit(item->device), item->min_room,
              100))
        grant(self, item->request, &plan);
}

static int by_falling_size(const void *first, const void *second)
{
    const struct packing_item *a = first, *b = second;
    return (a->smallest < b->smallest) - (a->smallest > b->smallest);
}

/* Finds a device for each item, by first-fit decreasing with backtracking. */
static bool pack(const struct packing *self, struct packing_item *items, size_t count)
{
    struct reservation room = self->stats.budget.limit;
    qsort(items, count, sizeof *items, by_falling_size);
    unsigned backtracks = 0;
    for (struct packing_item *item = items; item < items + count;) {
        if (find_device(self, item, &room)) {
            room.devices[item->device] -= item->min_room[item->device];
            item++;
            continue;
        }
        if (item == items || ++backtracks > MAX_BACKTRACKS)
            return false;
        item->device = 0;
        item--;
        room.devices[item->device] += item->min_room[item->device];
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
    if (!pack(self, self->scratch, count))
        return;
    for (size_t i = 0; i < count; i++)
        grant_min_room(self, &self->scratch[i]);
}

static void add(struct packing *self, const struct packing_item *item)
{
    if (plan_request_is_granted(item->request) || !host_has_room(self, item->request))
        return;
    const struct reservation room = room_for(self, item->request);
    struct packing_item placed = *item;
    if (find_device(self, &placed, &room))
        grant_min_room(self, &placed);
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
    /* The second plan is for an index that has found room only on a slower device. */
    if (!plan_make(&plan, self->engine, &request->shape, self->devices, room.devices) &&
        !plan_make(&plan, self->engine, &request->shape, request->plan.placement.devices,
                   room.devices))
        return;
    if (!placement_streams_at_best(&plan.placement) ||
        (may_stream && !plan_fits(&plan, request->plan.bytes)))
        grant(self, request, &plan);
}

/* ---- The joint plan ---- */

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
            uint64_t min_room = plan_min_room(self->engine, device, &request->shape);
            bool is_possible = (self->devices & device_bit(device)) != 0 &&
                               min_room <= self->stats.budget.limit.devices[device];
            item->min_room[device] = is_possible ? min_room : UINT64_MAX;
            item->smallest = MIN(item->smallest, item->min_room[device]);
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
