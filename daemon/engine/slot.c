#include "daemon/engine/slot.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/index/tree.h"

#define PAIR_BYTES (sizeof(struct pair) + sizeof(cl_uint2) + sizeof(cl_uint) + sizeof(cl_uint4))
#define MEMORY_FOR_PAIRS 512 /* one part in this many, for each slot */
#define MOST_PAIRS (1 << 22)
#define MOST_PAIRS_ON_CPU (1 << 18)

uint32_t slot_pairs_for(const struct device_info *device)
{
    return (uint32_t)MIN(device->memory / MEMORY_FOR_PAIRS / PAIR_BYTES + 1,
                         device->gpu ? MOST_PAIRS : MOST_PAIRS_ON_CPU);
}

static size_t outbox_size(uint32_t results, enum scalar type)
{
    return sizeof(struct batch_header) + results * (scalar_size(type) + sizeof(cl_uint));
}

static uint32_t tour_capacity(const struct slot_plan *plan)
{
    return plan->walks_only ? 0 : MAX(plan->capacity.queries, 1U << MAX_SPLIT_BITS);
}

static void measure_arrays(const struct slot_plan *plan, size_t sizes[ARRAYS])
{
    const struct batch_size *capacity = &plan->capacity;
    size_t queries = capacity->queries, pairs = (size_t)plan->pairs + MAX_QUOTA;
    sizes[INBOX] =
        capacity->query_bytes + sizeof(uint64_t) + capacity->groups * sizeof(struct query_group);
    sizes[OUTBOX] = outbox_size(capacity->results, SCALAR_F64);
    sizes[TRACES] = plan->traced ? queries * sizeof(struct trace) : 0;
    sizes[TALLY] =
        sizeof(struct tally) +
        MAX(plan->leaves, MIN(plan->leaves * MAX_STRIPES, STRIPED_COUNTERS)) * sizeof(cl_uint);
    sizes[PLACES] = capacity->query_bytes + queries * sizeof(cl_double);
    sizes[BIN_SEATS] = queries * sizeof(cl_uint2);
    sizes[BIN_STARTS] = sizeof(cl_uint) << MAX_SPLIT_LEVELS;
    sizes[ORDER] = sizes[SUMMONED] = sizes[UNFINISHED] = queries * sizeof(cl_uint);
    sizes[BOOKMARKS] = queries * sizeof(struct bookmark);
    sizes[PAIRS] = pairs * sizeof(struct pair);
    sizes[JOBS] = most_jobs(pairs, plan->leaves) * sizeof(cl_uint2);
    sizes[SEATS] = pairs * sizeof(cl_uint2);
    sizes[PAIR_LEAVES] = pairs * sizeof(cl_uint);
    sizes[MARKS] = pairs * sizeof(cl_uint4);

    size_t toured = plan->walks_only ? 0 : queries;
    size_t sieves = MIN(toured, most_selections(capacity));
    sizes[SCOPES] = toured * sizeof(struct key_range);
    sizes[EDGES] = MAX(MAX_EDGES, most_results(capacity, &histogram_op)) * sizeof(uint64_t);
    sizes[SIEVES] = sieves * sizeof(struct sieve);
    sizes[CENSUS] = sieves * RADIX_BINS * sizeof(cl_uint);
    sizes[FILLED] = toured * sizeof(cl_uint);
    sizes[STOPPED_TOURS] = sizes[OTHER_STOPPED_TOURS] =
        tour_capacity(plan) * sizeof(struct tour_bookmark);
    sizes[PRESCORED] = plan->walks_only ? 0 : POSTING_BLOCK * sizeof(cl_uint);

    sizes[WANTED] = plan->journeys ? MAX_CHUNKS * sizeof(cl_uint) : 0;
    sizes[HOMES] = plan->journeys ? queries * sizeof(cl_uint) : 0;
}

size_t slot_size(const struct slot_plan *plan)
{
    size_t sizes[ARRAYS], size = 0;
    measure_arrays(plan, sizes);
    for (enum array array = 0; array < ARRAYS; array++)
        size += sizes[array];
    return size;
}

static cl_int add_array(struct slot *slot, cl_context context, enum array array, size_t size,
                        bool twinned)
{
    cl_int status = opencl_claim(context, slot->queue, size, &slot->device[array]);
    if (status != CL_SUCCESS || !twinned)
        return status;
    return opencl_pin(context, slot->queue, array == TALLY ? sizeof(struct tally) : size,
                      &slot->pinned[array], &slot->host[array]);
}

struct slot *slot_create(struct device *device, const struct slot_plan *plan, struct error *error)
{
    struct slot *slot =
        calloc(1, sizeof *slot + plan->capacity.groups * sizeof(struct query_group));
    if (slot == NULL) {
        error_no_memory(error);
        return NULL;
    }
    size_t sizes[ARRAYS];
    measure_arrays(plan, sizes);

    cl_int status;
    slot->queue = clCreateCommandQueue(device->context, device->info.id, 0, &status);
    for (enum array array = 0; status == CL_SUCCESS && array < ARRAYS; array++) {
        if (sizes[array] > 0)
            status = add_array(slot, device->context, array, sizes[array],
                               array < (plan->journeys ? JOURNEY_ARRAYS : SHARED_ARRAYS));
    }
    if (!opencl_ok(status, "making room for batches", error) || !slot_wait(slot, error)) {
        slot_destroy(slot);
        return NULL;
    }

    slot->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    slot->pair_capacity = plan->pairs;
    slot->tour_capacity = tour_capacity(plan);
    slot->units = device->info.units;
    slot->batch = (struct batch){
        .capacity = plan->capacity,
        .groups = (struct query_group *)(slot + 1),
        .queries = slot->host[INBOX],
        .key_ranges = slot->host[SCOPES],
        .edges = slot->host[EDGES],
        .keys = (struct batch_header *)slot->host[OUTBOX] + 1,
    };
    return slot;
}

void slot_destroy(struct slot *slot)
{
    if (slot == NULL)
        return;
    for (enum array array = 0; array < JOURNEY_ARRAYS; array++)
        opencl_unpin(slot->queue, slot->pinned[array], slot->host[array]);
    if (slot->queue != NULL) {
        clFinish(slot->queue);
        clReleaseCommandQueue(slot->queue);
    }
    for (enum array array = 0; array < ARRAYS; array++)
        opencl_release(slot->device[array]);
    free(slot);
}

struct slot slot_borrow(const struct slot *own, const struct slot *lender)
{
    struct slot slot = {
        .batch = own->batch,
        .pair_capacity = lender->pair_capacity,
        .tour_capacity = lender->tour_capacity,
        .units = lender->units,
        .queue = lender->queue,
    };
    memcpy(slot.device, lender->device, sizeof slot.device);
    memcpy(slot.host, own->host, sizeof slot.host);
    return slot;
}

size_t slot_outbox_size(const struct slot *slot, enum scalar type)
{
    const struct batch *batch = &slot->batch;
    size_t result = batch->op == &range_count_op  ? sizeof *batch->counts
                    : op_has(batch->op, IN_EDGES) ? sizeof *batch->totals
                                                  : scalar_size(type) + sizeof *batch->ids;
    return sizeof(struct batch_header) + batch->used.results * result;
}

bool slot_upload(struct slot *slot, struct error *error)
{
    const struct batch *batch = &slot->batch;
    uint64_t *inbox = slot->host[INBOX];
    char *end = mempcpy(inbox + slot_asks_at(slot), batch->groups,
                        batch->used.groups * sizeof(struct query_group));
    return slot_send(slot, INBOX, (size_t)(end - (char *)inbox), error) &&
           (!op_has(batch->op, IN_KEY_RANGES) ||
            slot_send(slot, SCOPES, batch->used.queries * sizeof(struct key_range), error)) &&
           (!op_has(batch->op, IN_EDGES) ||
            slot_send(slot, EDGES, batch->used.results * sizeof *batch->edges, error));
}

bool slot_download(struct slot *slot, enum scalar type, struct error *error)
{
    struct batch *batch = &slot->batch;
    batch->ids = (uint32_t *)((char *)batch->keys + batch->used.results * scalar_size(type));
    return slot_fetch(slot, OUTBOX, slot_outbox_size(slot, type), error) &&
           slot_fetch_traces(slot, error);
}

bool slot_send(struct slot *slot, enum array array, size_t size, struct error *error)
{
    return opencl_ok(clEnqueueWriteBuffer(slot->queue, slot->device[array], CL_FALSE, 0, size,
                                          slot->host[array], 0, NULL, NULL),
                     "taking in queries", error);
}

bool slot_fetch_traces(struct slot *slot, struct error *error)
{
    return slot->device[TRACES] == NULL ||
           slot_fetch(slot, TRACES, slot->batch.used.queries * sizeof(struct trace), error);
}

bool slot_fetch(struct slot *slot, enum array array, size_t size, struct error *error)
{
    return opencl_ok(clEnqueueReadBuffer(slot->queue, slot->device[array], CL_FALSE, 0, size,
                                         slot->host[array], 0, NULL, NULL),
                     "returning results", error);
}

bool slot_fill(struct slot *slot, enum array array, cl_uint word, size_t size, struct error *error)
{
    return opencl_ok(clEnqueueFillBuffer(slot->queue, slot->device[array], &word, sizeof word, 0,
                                         size, 0, NULL, NULL),
                     "clearing memory", error);
}

bool slot_clear_results(struct slot *slot, enum scalar type, struct error *error)
{
    return slot_fill(slot, OUTBOX, 0, slot_outbox_size(slot, type), error);
}

bool slot_clear_traces(struct slot *slot, struct error *error)
{
    return slot_fill(slot, TRACES, 0, slot->batch.used.queries * sizeof(struct trace), error);
}

bool slot_wait(struct slot *slot, struct error *error)
{
    return opencl_ok(clFinish(slot->queue), "searching", error);
}

bool slot_read_tally(struct slot *slot, struct error *error)
{
    return slot_fetch(slot, TALLY, sizeof(struct tally), error) && slot_wait(slot, error);
}

bool slot_poison(struct slot *slot, struct error *error)
{
    const cl_uint rubbish = 0xdeadbeef;
    const struct batch_size *used = &slot->batch.used;
    slot->header_is_zero = false;
    return slot_fill(slot, OUTBOX, rubbish, outbox_size(used->results, SCALAR_F64), error) &&
           slot_fill(slot, TRACES, rubbish, used->queries * sizeof(struct trace), error) &&
           slot_fill(slot, MARKS, 0, slot->pair_capacity * sizeof(cl_uint4), error);
}
