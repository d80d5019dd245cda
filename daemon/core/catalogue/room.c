#include "daemon/core/catalogue/room.h"

#include <inttypes.h>
#include <string.h>

/* With the catalogue locked. */
struct application {
    const struct index *index, *predecessor; /* which may be NULL */
    const struct extent *extent;
    const struct ledger *ledger;
    struct placement placement;
    struct claim room, wanted;
};

static bool plan_within(struct plan *plan, const struct application *self, const struct claim *room)
{
    const struct device_monitor *monitor = self->index->catalogue->monitor;
    /* One that is failing may be well again by the end of the build. */
    device_set devices = monitor_alive(monitor) & ~self->extent->shunned;
    return plan_make(plan, monitor->engine, &self->extent->outline, devices, room->devices);
}

/* A resident index would then turn slow for good, only because it was replaced. */
static bool is_crowded_out(const struct application *self)
{
    const struct index *old = self->predecessor;
    if (old == NULL || self->extent->is_growing || placement_streams_at_best(&old->placement))
        return false;
    struct claim room = self->room;
    EACH_DEVICE (device, old->placement.devices)
        room.devices[device] += old->claim.devices[device];
    struct plan plan;
    return plan_within(&plan, self, &room) && !placement_streams_at_best(&plan.placement);
}

static bool choose_plan(struct plan *plan, const struct application *self)
{
    const struct extent *extent = self->extent;
    if (extent->plan != NULL && (extent->plan->placement.devices & extent->shunned) == 0 &&
        plan_fits(extent->plan, self->room.devices)) {
        *plan = *extent->plan;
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
    const struct dataset_shape *outline = &self->extent->outline;
    bool is_final = !plan_within(&plan, self, &self->ledger->limit);
    if (is_final &&
        plan_make(&plan, engine, outline, engine_devices(engine), self->ledger->limit.devices))
        return FAIL(error, ERROR_DEVICE, "every device that could hold the index has failed");
    if (is_final && outline->kind == &inverted_kind)
        return FAIL(error, ERROR_LIMIT,
                    "not enough device memory: %u rows have a size of %zu bytes, and a match index "
                    "must fit whole on one device (--device-memory), each array in one allocation",
                    outline->rows, outline->corpus.size);
    const struct shortage shortage = {
        .memory = "device",
        .wanted = plan_footprint(engine, 0, outline),
        .room = claim_on_devices(&self->room),
        .limit = claim_on_devices(&self->ledger->limit),
        .is_final = is_final,
        .outline = outline,
        .replaces = self->predecessor != NULL,
    };
    return ledger_refuse(&shortage, error);
}

static bool find_host_room(struct application *self, struct error *error)
{
    const struct extent *extent = self->extent;
    self->wanted.host = dataset_shape_host_size(&extent->outline, self->index->data.is_labelled) +
                        extent->build_size;
    const struct shortage shortage = {
        .memory = "host",
        .wanted = self->wanted.host,
        .room = self->room.host,
        .limit = self->ledger->limit.host,
        .is_final = self->wanted.host > self->ledger->limit.host,
        .outline = &extent->outline,
        .replaces = self->predecessor != NULL,
    };
    return self->wanted.host <= self->room.host || ledger_refuse(&shortage, error);
}

static bool apply(struct application *self, const struct index *index, const struct extent *extent,
                  struct error *error)
{
    const struct census *census = &index->catalogue->census;
    *self = (struct application){
        .index = index,
        .predecessor = catalogue_look_up(index->catalogue, index->owner, index->name),
        .extent = extent,
        .ledger = &census->ledger,
        .placement = index->placement,
        .room = ledger_room(&census->ledger, &index->claim),
        .wanted = index->claim,
    };
    if (self->predecessor == NULL && census->indexes >= census->max_indexes)
        return FAIL(error, ERROR_LIMIT,
                    "the server holds its limit of %" PRIu64 " indexes (--max-indexes)",
                    census->max_indexes);
    return (index->device_index != NULL || find_device_room(self, error)) &&
           find_host_room(self, error);
}

bool index_would_fit(const struct index *index, const struct extent *extent, struct error *error)
{
    struct application application;
    pthread_mutex_lock(&index->catalogue->lock);
    bool fits = apply(&application, index, extent, error);
    pthread_mutex_unlock(&index->catalogue->lock);
    return fits;
}

bool index_reserve(struct index *index, const struct extent *extent, struct error *error)
{
    struct application application;
    pthread_mutex_lock(&index->catalogue->lock);
    bool fits = apply(&application, index, extent, error);
    if (fits) {
        index->placement = application.placement;
        ledger_change(&index->catalogue->census.ledger, &index->claim, &application.wanted);
    }
    pthread_mutex_unlock(&index->catalogue->lock);
    return fits;
}
