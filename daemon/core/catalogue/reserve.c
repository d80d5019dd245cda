#include "daemon/core/catalogue/reserve.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "daemon/core/catalogue/kind.h"

/* ---- Reserving ---- */

/* One attempt to find room, with the catalogue locked. */
struct attempt {
    const struct index *index;
    const struct index *predecessor; /* that it would replace, or NULL */
    const struct index_size *size;
    struct dataset_shape shape; /* the size's, with the index's labels */
    const struct memory_budget *budget;
    struct placement placement;
    struct reservation room, wanted;
};

struct oom_info {
    const char *memory; /* "device" or "host" */
    uint64_t wanted, room, limit;
    bool is_final; /* the index would not fit even alone */
};

static bool fail_oom(const struct attempt *self, struct oom_info oom, struct error *error)
{
    const char *entries = self->shape.kind->entries;
    uint32_t count = self->shape.points;
    if (oom.is_final)
        return FAIL(error, ERROR_LIMIT,
                    "not enough %s memory: %u %s have a size of %" PRIu64
                    " bytes, and the limit is %" PRIu64 " (--%s-memory)",
                    oom.memory, count, entries, oom.wanted, oom.limit, oom.memory);
    return FAIL(error, ERROR_NO_MEMORY,
                "%s memory is full: %u %s need %" PRIu64 " bytes, and %" PRIu64 " of %" PRIu64
                " are free (--%s-memory); %s",
                oom.memory, count, entries, oom.wanted, oom.room, oom.limit, oom.memory,
                self->predecessor != NULL
                    ? "an index keeps its own until it is replaced, so drop it first"
                    : "indexes hold it until they are dropped and their requests have ended");
}

static bool plan_within(struct plan *plan, const struct attempt *self,
                        const struct reservation *room)
{
    const struct device_monitor *monitor = self->index->catalogue->monitor;
    /* A device that is failing may be well again by the end of the build. */
    device_set devices = monitor_alive(monitor) & ~self->size->excluded;
    return plan_make(plan, monitor->engine, &self->shape, devices, room->devices);
}

/* Whether only its predecessor's memory keeps the index from being resident. It must not turn slow
 * for good just because it was replaced. */
static bool is_crowded_out(const struct attempt *self)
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

static bool choose_plan(struct plan *plan, const struct attempt *self)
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

static bool find_device_room(struct attempt *self, struct error *error)
{
    struct plan plan;
    if (choose_plan(&plan, self)) {
        self->placement = plan.placement;
        memcpy(self->wanted.devices, plan.bytes, sizeof plan.bytes);
        return true;
    }
    struct engine *engine = index_engine(self->index);
    const struct dataset_shape *shape = &self->shape;
    bool is_final = !plan_within(&plan, self, &self->budget->limit);
    if (is_final &&
        plan_make(&plan, engine, shape, engine_devices(engine), self->budget->limit.devices))
        return FAIL(error, ERROR_DEVICE, "every device that could hold the index has failed");
    const struct kind_ops *kind = kind_ops(shape->kind);
    if (is_final && kind->refuse_size != NULL)
        return kind->refuse_size(shape, error);
    const struct oom_info oom = {
        .memory = "device",
        .wanted = kind->footprint(engine, 0, shape),
        .room = reservation_on_devices(&self->room),
        .limit = reservation_on_devices(&self->budget->limit),
        .is_final = is_final,
    };
    return fail_oom(self, oom, error);
}

static bool find_host_room(struct attempt *self, struct error *error)
{
    self->wanted.host = dataset_shape_host_size(&self->shape) + self->size->build_size;
    const struct oom_info oom = {
        .memory = "host",
        .wanted = self->wanted.host,
        .room = self->room.host,
        .limit = self->budget->limit.host,
        .is_final = self->wanted.host > self->budget->limit.host,
    };
    return self->wanted.host <= self->room.host || fail_oom(self, oom, error);
}

static bool find_room(struct attempt *self, const struct index *index,
                      const struct index_size *size, struct error *error)
{
    const struct catalogue_stats *stats = &index->catalogue->stats;
    *self = (struct attempt){
        .index = index,
        .predecessor = catalogue_look_up(index->catalogue, index->owner, index->name),
        .size = size,
        .shape = size->shape,
        .budget = &stats->budget,
        .placement = index->placement,
        .room = budget_available(&stats->budget, &index->reservation),
        .wanted = index->reservation,
    };
    self->shape.is_labelled = index->data.is_labelled;
    if (self->predecessor == NULL && stats->indexes >= stats->max_indexes)
        return FAIL(error, ERROR_LIMIT,
                    "the server holds its limit of %" PRIu64 " indexes (--max-indexes)",
                    stats->max_indexes);
    return (index->device_index != NULL || find_device_room(self, error)) &&
           find_host_room(self, error);
}

bool index_would_fit(const struct index *index, const struct index_size *size, struct error *error)
{
    struct attempt attempt;
    pthread_mutex_lock(&index->catalogue->lock);
    bool fits = find_room(&attempt, index, size, error);
    pthread_mutex_unlock(&index->catalogue->lock);
    return fits;
}

bool index_reserve(struct index *index, const struct index_size *size, struct error *error)
{
    struct attempt attempt;
    pthread_mutex_lock(&index->catalogue->lock);
    bool fits = find_room(&attempt, index, size, error);
    if (fits) {
        index->placement = attempt.placement;
        budget_change(&index->catalogue->stats.budget, &index->reservation, &attempt.wanted);
    }
    pthread_mutex_unlock(&index->catalogue->lock);
    return fits;
}

bool index_reserve_scratch(struct index *index, unsigned device, uint64_t bytes)
{
    struct memory_budget *budget = &index->catalogue->stats.budget;
    pthread_mutex_lock(&index->catalogue->lock);
    struct reservation wanted = index->reservation;
    uint64_t unused = budget_available(budget, &wanted).devices[device] - wanted.devices[device];
    bool fits = bytes <= unused / 2;
    wanted.devices[device] += fits ? bytes : 0;
    budget_change(budget, &index->reservation, &wanted);
    pthread_mutex_unlock(&index->catalogue->lock);
    return fits;
}

void index_release_scratch(struct index *index, unsigned device, uint64_t bytes)
{
    pthread_mutex_lock(&index->catalogue->lock);
    struct reservation wanted = index->reservation;
    wanted.devices[device] -= bytes;
    budget_change(&index->catalogue->stats.budget, &index->reservation, &wanted);
    pthread_mutex_unlock(&index->catalogue->lock);
}

/* ---- Loading ---- */

struct precompile_job {
    struct engine *engine;
    struct dataset_shape shape;
    struct placement placement;
};

static void *precompile(void *context)
{
    const struct precompile_job *job = context;
    kind_ops(job->shape.kind)->precompile(job->engine, &job->shape, &job->placement);
    return NULL;
}

/* Compiling here only saves time: the upload compiles what is missing, and reports failures. */
static bool make_while_compiling(struct index *index, const struct dataset_shape *shape,
                                 bool (*make)(void *context, struct error *error), void *context,
                                 struct error *error)
{
    struct precompile_job job = {index_engine(index), *shape, index->placement};
    pthread_t thread;
    bool is_compiling = kind_ops(shape->kind)->precompile != NULL &&
                        pthread_create(&thread, NULL, precompile, &job) == 0;
    bool ok = make(context, error);
    if (is_compiling)
        pthread_join(thread, NULL);
    return ok;
}

/* A device that fails to take the index is left out, if the others have room. */
static bool upload_to_devices(struct index *index, struct index_size size, struct error *error)
{
    struct engine *engine = index_engine(index);
    for (;;) {
        unsigned failed_device = MAX_DEVICES;
        index->device_index = engine->upload(engine, &index->data, index->built, &index->placement,
                                             &failed_device, error);
        index->built = NULL;
        if (index->device_index != NULL || failed_device == MAX_DEVICES)
            return index->device_index != NULL;
        size.excluded |= device_bit(failed_device);
        if (!index_reserve(index, &size, &(struct error){0}))
            return false;
        log_warning("%s goes without device %u: %s", index->name, failed_device, error->message);
    }
}

bool index_load(struct index *index, const struct index_size *size,
                bool (*make)(void *context, struct error *error), void *context,
                struct error *error)
{
    if (!index_reserve(index, size, error) ||
        (make != NULL && !make_while_compiling(index, &size->shape, make, context, error)) ||
        !upload_to_devices(index, *size, error))
        return false;
    if (placement_streams_at_best(&index->placement))
        log_warning("%s does not fit in device memory: it will be streamed, in %u chunks",
                    index->name, index->placement.chunks);
    return true;
}
