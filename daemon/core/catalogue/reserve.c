#include "daemon/core/catalogue/budget.h"

#include "base/log.h"
#include "daemon/core/catalogue/reserve.h"
#include "daemon/index/kdtree/chunk.h"
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

uint64_t reservation_on_devices(const struct reservation *reservation)
{
    uint64_t sum = 0;
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        sum += reservation->devices[device];
    return sum;
}

static uint64_t room_for(uint64_t limit, uint64_t taken, uint64_t held)
{
    return MAX(limit - MIN(taken - held, limit), held);
}

struct reservation budget_available(const struct memory_budget *budget,
                                    const struct reservation *held)
{
    struct reservation room = {.host =
                                   room_for(budget->limit.host, budget->taken.host, held->host)};
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        room.devices[device] = room_for(budget->limit.devices[device],
                                        budget->taken.devices[device], held->devices[device]);
    return room;
}

void budget_change(struct memory_budget *budget, struct reservation *held,
                   const struct reservation *wanted)
{
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        budget->taken.devices[device] += wanted->devices[device] - held->devices[device];
    budget->taken.host += wanted->host - held->host;
    *held = *wanted;
}

bool ledger_refuse(const struct oom_info *oom, struct error *error)
{
    const char *memory = oom->memory, *things = oom->shape->kind->entries;
    uint32_t count = dataset_shape_points(oom->shape);
    if (oom->is_final)
        return FAIL(error, ERROR_LIMIT,
                    "not enough %s memory: %u %s have a size of %" PRIu64
                    " bytes, and the limit is %" PRIu64 " (--%s-memory)",
                    memory, count, things, oom->wanted, oom->limit, memory);
    return FAIL(error, ERROR_NO_MEMORY,
                "%s memory is full: %u %s need %" PRIu64 " bytes, and %" PRIu64 " of %" PRIu64
                " are free (--%s-memory); %s",
                memory, count, things, oom->wanted, oom->room, oom->limit, memory,
                oom->replaces
                    ? "an index keeps its own until it is replaced, so drop it first"
                    : "indexes hold it until they are dropped and their requests have ended");
}

/* With the catalogue locked. */
struct application {
    const struct index *index, *predecessor; /* which may be NULL */
    const struct index_size *size;
    const struct memory_budget *budget;
    struct placement placement;
    struct reservation room, wanted;
};

static bool plan_within(struct plan *plan, const struct application *self,
                        const struct reservation *room)
{
    const struct device_monitor *monitor = self->index->catalogue->monitor;
    /* One that is failing may be well again by the end of the build. */
    device_set devices = monitor_alive(monitor) & ~self->size->excluded;
    return plan_make(plan, monitor->engine, &self->size->shape, devices, room->devices);
}

/* A resident index would then turn slow for good, only because it was replaced. */
static bool is_crowded_out(const struct application *self)
{
    const struct index *old = self->predecessor;
    if (old == NULL || self->size->is_growing || placement_streams_at_best(&old->placement))
        return false;
    struct reservation room = self->room;
    EACH_DEVICE (device, old->placement.devices)
        room.devices[device] += old->reservation.devices[device];
    struct plan plan;
    return plan_within(&plan, self, &room) && !placement_streams_at_best(&plan.placement);
}

static bool choose_plan(struct plan *plan, const struct application *self)
{
    const struct index_size *size = self->size;
    if (size->plan != NULL && (size->plan->placement.devices & size->excluded) == 0 &&
        plan_fits(size->plan, self->room.devices)) {
        *plan = *size->plan;
        return true;
    }
    return plan_within(plan, self, &self->room) &&
           !(placement_streams_at_best(&plan->placement) && is_crowded_out(self));
}

static bool find_device_room(struct application *self, struct error *error)
{
    struct plan plan;
    if (choose_plan(&plan, self)) {
        self->placement = plan.placement;
        memcpy(self->wanted.devices, plan.bytes, sizeof plan.bytes);
        return true;
    }
    struct engine *engine = self->index->catalogue->monitor->engine;
    const struct dataset_shape *shape = &self->size->shape;
    bool is_final = !plan_within(&plan, self, &self->budget->limit);
    if (is_final &&
        plan_make(&plan, engine, shape, engine_devices(engine), self->budget->limit.devices))
        return FAIL(error, ERROR_DEVICE, "every device that could hold the index has failed");
    if (is_final && shape->kind == &inverted_kind)
        return FAIL(error, ERROR_LIMIT,
                    "not enough device memory: %u rows have a size of %zu bytes, and a match index "
                    "must fit whole on one device (--device-memory), each array in one allocation",
                    shape->rows, shape->corpus.size);
    const struct oom_info oom = {
        .memory = "device",
        .wanted = plan_footprint(engine, 0, shape),
        .room = reservation_on_devices(&self->room),
        .limit = reservation_on_devices(&self->budget->limit),
        .is_final = is_final,
        .shape = shape,
        .replaces = self->predecessor != NULL,
    };
    return ledger_refuse(&oom, error);
}

static bool find_host_room(struct application *self, struct error *error)
{
    const struct index_size *size = self->size;
    self->wanted.host =
        dataset_shape_host_size(&size->shape, self->index->data.is_labelled) + size->build_size;
    const struct oom_info oom = {
        .memory = "host",
        .wanted = self->wanted.host,
        .room = self->room.host,
        .limit = self->budget->limit.host,
        .is_final = self->wanted.host > self->budget->limit.host,
        .shape = &size->shape,
        .replaces = self->predecessor != NULL,
    };
    return self->wanted.host <= self->room.host || ledger_refuse(&oom, error);
}

static bool apply(struct application *self, const struct index *index,
                  const struct index_size *size, struct error *error)
{
    const struct catalogue_stats *stats = &index->catalogue->stats;
    *self = (struct application){
        .index = index,
        .predecessor = catalogue_look_up(index->catalogue, index->owner, index->name),
        .size = size,
        .budget = &stats->budget,
        .placement = index->placement,
        .room = budget_available(&stats->budget, &index->reservation),
        .wanted = index->reservation,
    };
    if (self->predecessor == NULL && stats->indexes >= stats->max_indexes)
        return FAIL(error, ERROR_LIMIT,
                    "the server holds its limit of %" PRIu64 " indexes (--max-indexes)",
                    stats->max_indexes);
    return (index->device_index != NULL || find_device_room(self, error)) &&
           find_host_room(self, error);
}

bool index_would_fit(const struct index *index, const struct index_size *size, struct error *error)
{
    struct application application;
    pthread_mutex_lock(&index->catalogue->lock);
    bool fits = apply(&application, index, size, error);
    pthread_mutex_unlock(&index->catalogue->lock);
    return fits;
}

bool index_reserve(struct index *index, const struct index_size *size, struct error *error)
{
    struct application application;
    pthread_mutex_lock(&index->catalogue->lock);
    bool fits = apply(&application, index, size, error);
    if (fits) {
        index->placement = application.placement;
        budget_change(&index->catalogue->stats.budget, &index->reservation, &application.wanted);
    }
    pthread_mutex_unlock(&index->catalogue->lock);
    return fits;
}

struct compilation {
    struct engine *engine;
    device_set devices;
    struct tree_shape shape;
};

/* Only a head start: admitting compiles what is missing, and reports any failure. */
static void *prepare_early(void *context)
{
    const struct compilation *compilation = context;
    struct error ignored;
    EACH_DEVICE (device, compilation->devices)
        compilation->engine->prepare(compilation->engine, device, &compilation->shape, &ignored);
    return NULL;
}

/* A device that fails to take it is left out, if the others have room. */
static bool move_in(struct index *index, struct index_size size, struct error *error)
{
    struct engine *engine = index->catalogue->monitor->engine;
    for (;;) {
        unsigned failed_device = MAX_DEVICES;
        index->device_index =
            engine->upload(engine, &index->data, &index->placement, &failed_device, error);
        if (index->device_index != NULL || failed_device == MAX_DEVICES)
            return index->device_index != NULL;
        size.excluded |= device_bit(failed_device);
        if (!index_reserve(index, &size, &(struct error){0}))
            return false;
        log_warning("%s goes without device %u: %s", index->name, failed_device, error->message);
    }
}

static bool make_tree(struct index *index, const struct tree_shape *shape,
                      bool (*make)(void *context, struct error *error), void *context,
                      struct error *error)
{
    const struct placement *placement = &index->placement;
    struct compilation compilation = {
        index->catalogue->monitor->engine, placement->devices,
        placement->chunks > 0 ? chunk_shape(shape, placement->chunk_leaves, 0) : *shape};
    pthread_t compiler;
    bool compiling = pthread_create(&compiler, NULL, prepare_early, &compilation) == 0;
    bool made = make(context, error);
    if (compiling)
        pthread_join(compiler, NULL);
    return made;
}

bool index_load(struct index *index, const struct index_size *size,
                bool (*make)(void *context, struct error *error), void *context,
                struct error *error)
{
    if (!index_reserve(index, size, error))
        return false;
    bool made = make == NULL || (size->shape.kind == &inverted_kind
                                     ? make(context, error)
                                     : make_tree(index, &size->shape.tree, make, context, error));
    if (!made || !move_in(index, *size, error))
        return false;
    if (placement_streams_at_best(&index->placement))
        log_warning("%s does not fit in device memory: it will be streamed, in %u chunks",
                    index->name, index->placement.chunks);
    return true;
}
