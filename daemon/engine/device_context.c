#include "daemon/engine/device_context.h"

#include <stdlib.h>
#include <sys/param.h>

/* Of what the slots leave. The rest is for the driver, the kernels and the annex. */
#define PERCENT_FOR_INDEXES 85
/* Where the device's memory is the host's, builds need it too: about three times their index. */
#define PERCENT_IF_SHARED 25

#define USUAL_RESULTS (1 << 21)
_Static_assert(USUAL_RESULTS >= MAX_HISTOGRAM_RESULTS, "a chart cannot be cut into slices");
_Static_assert(USUAL_RESULTS / MAX_KNN_K * RADIX_BINS > 2 * (MAX_ROWS / POSTING_BLOCK + 1),
               "most_matches() is never 0");

static const struct batch_size usual_capacity = {
    .groups = 8192,
    .queries = 1 << 18,
    .results = USUAL_RESULTS,
    .query_bytes = 16 << 20,
};

/* Streaming a tree takes as long for few queries as for many. */
static const struct batch_size roomy_capacity = {
    .groups = 8192,
    .queries = 1 << 20,
    .results = 10 << 20,
    .query_bytes = 48 << 20,
};

static struct slot_plan plan_for(const struct device_info *info, struct batch_size capacity)
{
    uint64_t most_points = MIN(info->memory / (sizeof(float) + sizeof(uint32_t)), MAX_ROWS);
    return (struct slot_plan){
        .capacity = capacity,
        .leaves = (uint32_t)(most_points / LEAF + 1),
        .pairs = slot_pairs_for(info),
    };
}

/* Makes those that are missing. */
static bool make_slots(struct slot *slots[ENGINE_SLOTS], struct device *device,
                       const struct slot_plan *plan, struct error *error)
{
    for (unsigned i = 0; i < ENGINE_SLOTS; i++) {
        if (slots[i] == NULL && (slots[i] = slot_create(device, plan, error)) == NULL)
            return false;
    }
    return true;
}

struct station *station_create(struct device *device, const struct strategy *path,
                               struct verifier *verifier, struct device_caps *caps,
                               struct error *error)
{
    struct station *station = calloc(1, sizeof *station);
    if (station == NULL) {
        error_no_memory(error);
        return NULL;
    }
    station->device = device;
    station->path = *path;
    station->verifier = verifier;
    station->caps = caps;
    station->annex_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;

    const struct device_info *info = &device->info;
    const struct slot_plan plan = plan_for(info, usual_capacity);
    uint64_t rest = info->memory - MIN(ENGINE_SLOTS * slot_size(&plan), info->memory);
    *caps = (struct device_caps){
        .name = info->name,
        .gpu = info->gpu,
        .has_f64 = info->has_f64,
        .rank = device_rank(info),
        .total_memory = info->memory,
        .memory = rest / 100 * (info->shares_host_memory ? PERCENT_IF_SHARED : PERCENT_FOR_INDEXES),
        .largest_part = info->largest_buffer,
        .width = strategy_width(path, info),
        .scan_rate = info->units * backend_tuning(path->walk)->scan_rate,
    };
    if (probe_init(&station->probe, device, error) &&
        make_slots(station->slots, device, &plan, error))
        return station;
    station_destroy(station);
    return NULL;
}

void station_destroy(struct station *station)
{
    for (unsigned i = 0; i < PORTERS; i++)
        porter_destroy(station->porters[i]);
    for (unsigned i = 0; i < ENGINE_SLOTS; i++) {
        slot_destroy(station->annex[i]);
        slot_destroy(station->slots[i]);
    }
    probe_clear(&station->probe);
    free(station);
}

bool station_verify(const struct station *station, const struct op *op,
                    const struct tree_shape *shape, struct error *error)
{
    const struct variant variant = {
        .op = op->id,
        .walk = station->path.walk,
        .filter = toolkit_filter(&station->device->info, shape, &station->path),
        .shape = *shape,
    };
    return station->verifier->verify(station->verifier, station->device, &variant, error);
}

bool station_prepare(const struct station *station, const struct tree_shape *shape,
                     struct error *error)
{
    if (!station_verify(station, &knn_op, shape, error))
        return false;
    struct toolkit toolkit;
    bool ok = toolkit_get(&toolkit, station->device, shape, &station->path, error);
    program_set_release(&toolkit.programs); /* which keeps them for a while */
    return ok;
}

bool station_open_annex(struct station *station, bool roomy, struct error *error)
{
    struct device *device = station->device;
    struct slot_plan plan = plan_for(&device->info, roomy ? roomy_capacity : usual_capacity);
    plan.journeys = true;
    pthread_mutex_lock(&station->annex_lock);
    bool is_open = make_slots(station->annex, device, &plan, error);
    for (unsigned i = 0; is_open && i < PORTERS; i++) {
        if (station->porters[i] == NULL)
            station->porters[i] = porter_create(device, &station->caps->streamed, error);
        is_open = station->porters[i] != NULL;
    }
    pthread_mutex_unlock(&station->annex_lock);
    return is_open;
}
