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

struct device_context *context_create(struct device *device, const struct strategy *strategy,
                                      struct verifier *verifier, struct device_caps *caps,
                                      struct error *error)
{
    struct device_context *context = calloc(1, sizeof *context);
    if (context == NULL) {
        error_no_memory(error);
        return NULL;
    }
    context->device = device;
    context->strategy = *strategy;
    context->verifier = verifier;
    context->caps = caps;
    context->chunked_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;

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
        .width = strategy_width(strategy, info),
        .scan_rate = info->units * backend_tuning(strategy->backend)->scan_rate,
    };
    if (probe_init(&context->probe, device, error) &&
        make_slots(context->slots, device, &plan, error))
        return context;
    context_destroy(context);
    return NULL;
}

void context_destroy(struct device_context *context)
{
    for (unsigned i = 0; i < UPLOADERS; i++)
        uploader_destroy(context->uploaders[i]);
    for (unsigned i = 0; i < ENGINE_SLOTS; i++) {
        slot_destroy(context->chunked_slots[i]);
        slot_destroy(context->slots[i]);
    }
    probe_clear(&context->probe);
    free(context);
}

bool context_verify(const struct device_context *context, const struct op *op,
                    const struct tree_shape *shape, struct error *error)
{
    const struct variant variant = {
        .op = op->id,
        .backend = context->strategy.backend,
        .filter = toolkit_filter(&context->device->info, shape, &context->strategy),
        .shape = *shape,
    };
    return context->verifier->verify(context->verifier, context->device, &variant, error);
}

bool context_prepare(const struct device_context *context, const struct tree_shape *shape,
                     struct error *error)
{
    if (!context_verify(context, &knn_op, shape, error))
        return false;
    struct toolkit toolkit;
    bool ok = toolkit_get(&toolkit, context->device, shape, &context->strategy, error);
    program_set_release(&toolkit.programs); /* which keeps them for a while */
    return ok;
}

bool context_prepare_chunks(struct device_context *context, bool roomy, struct error *error)
{
    struct device *device = context->device;
    struct slot_plan plan = plan_for(&device->info, roomy ? roomy_capacity : usual_capacity);
    plan.chunked = true;
    pthread_mutex_lock(&context->chunked_lock);
    bool is_open = make_slots(context->chunked_slots, device, &plan, error);
    for (unsigned i = 0; is_open && i < UPLOADERS; i++) {
        if (context->uploaders[i] == NULL)
            context->uploaders[i] = uploader_create(device, &context->caps->streamed, error);
        is_open = context->uploaders[i] != NULL;
    }
    pthread_mutex_unlock(&context->chunked_lock);
    return is_open;
}
