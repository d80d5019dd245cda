#include "daemon/core/catalogue/room.h"

#include <inttypes.h>
#include <string.h>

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
