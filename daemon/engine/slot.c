#include "daemon/engine/slot.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/index/kdtree/tree.h"

#define PAIR_BYTES (sizeof(struct pair) + sizeof(cl_uint2) + sizeof(cl_uint) + sizeof(cl_uint4))
#define MEMORY_FOR_PAIRS 512 /* one part in this many, for each slot */
#define MOST_PAIRS (1 << 22)
#define MOST_PAIRS_ON_CPU (1 << 18)

uint32_t slot_pairs_for(const struct device_info *device)
{
    return (uint32_t)MIN(device->memory / MEMORY_FOR_PAIRS / PAIR_BYTES + 1,
                         device->gpu ? MOST_PAIRS : MOST_PAIRS_ON_CPU);
}

static size_t output_size(uint32_t results, enum scalar type)
{
    return sizeof(struct batch_header) + results * (scalar_size(type) + sizeof(cl_uint));
}

static uint32_t tour_capacity(const struct slot_plan *plan)
{
    return plan->walks_only ? 0 : MAX(plan->capacity.queries, 1U << MAX_SPLIT_BITS);
}

static void measure_arrays(const struct slot_plan *plan, size_t sizes[BUFFERS])
{
    const struct batch_size *capacity = &plan->capacity;
    size_t queries = capacity->queries, pairs = (size_t)plan->pairs + MAX_QUOTA;
    sizes[BUF_INPUT] =
        capacity->query_bytes + sizeof(uint64_t) + capacity->groups * sizeof(struct query_group);
    sizes[BUF_OUTPUT] = output_size(capacity->results, SCALAR_F64);
    sizes[BUF_TRACES] = plan->traced ? queries * sizeof(struct trace) : 0;
    sizes[BUF_COUNTERS] =
        sizeof(struct round_counters) +
        MAX(plan->leaves, MIN(plan->leaves * MAX_STRIPES, STRIPED_COUNTERS)) * sizeof(cl_uint);
    sizes[BUF_PROJECTIONS] = capacity->query_bytes + queries * sizeof(cl_double);
    sizes[BUF_SORT_ENTRIES] = queries * sizeof(cl_uint2);
    sizes[BUF_SORT_STARTS] = sizeof(cl_uint) << MAX_SPLIT_LEVELS;
    sizes[BUF_ORDER] = sizes[BUF_GATHERED] = sizes[UNFINISHED] = queries * sizeof(cl_uint);
    sizes[BOOKMARKS] = queries * sizeof(struct knn_state);
    sizes[BUF_PAIRS] = pairs * sizeof(struct pair);
    sizes[BUF_JOBS] = most_jobs(pairs, plan->leaves) * sizeof(cl_uint2);
    sizes[BUF_BUCKETS] = pairs * sizeof(cl_uint2);
    sizes[BUF_PAIR_LEAVES] = pairs * sizeof(cl_uint);
    sizes[BUF_MASKS] = pairs * sizeof(cl_uint4);

    size_t toured = plan->walks_only ? 0 : queries;
    size_t sieves = MIN(toured, most_selections(capacity));
    sizes[BUF_KEY_RANGES] = toured * sizeof(struct key_range);
    sizes[BUF_EDGES] = MAX(MAX_EDGES, most_results(capacity, &histogram_op)) * sizeof(uint64_t);
    sizes[BUF_SELECTIONS] = sieves * sizeof(struct select_state);
    sizes[BUF_RADIX_COUNTS] = sieves * RADIX_BINS * sizeof(cl_uint);
    sizes[BUF_FILLED] = toured * sizeof(cl_uint);
    sizes[STOPPED_TOURS] = sizes[OTHER_STOPPED_TOURS] =
        tour_capacity(plan) * sizeof(struct range_state);
    sizes[PRESCORED] = plan->walks_only ? 0 : POSTING_BLOCK * sizeof(cl_uint);

    sizes[BUF_CHUNK_MARKS] = plan->chunked ? MAX_CHUNKS * sizeof(cl_uint) : 0;
    sizes[BUF_NEAREST_CHUNKS] = plan->chunked ? queries * sizeof(cl_uint) : 0;
}

size_t slot_size(const struct slot_plan *plan)
{
    size_t sizes[BUFFERS], size = 0;
    measure_arrays(plan, sizes);
    for (enum slot_buffer array = 0; array < BUFFERS; array++)
        size += sizes[array];
    return size;
}

static cl_int add_array(struct slot *slot, cl_context context, enum slot_buffer array, size_t size,
                        bool twinned)
{
    cl_int status = opencl_claim(context, slot->queue, size, &slot->device[array]);
    if (status != CL_SUCCESS || !twinned)
        return status;
    return opencl_pin(context, slot->queue,
                      array == BUF_COUNTERS ? sizeof(struct round_counters) : size,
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
    size_t sizes[BUFFERS];
    measure_arrays(plan, sizes);

    cl_int status;
    slot->queue = clCreateCommandQueue(device->context, device->info.id, 0, &status);
    for (enum slot_buffer array = 0; status == CL_SUCCESS && array < BUFFERS; array++) {
        if (sizes[array] > 0)
            status = add_array(slot, device->context, array, sizes[array],
                               array < (plan->chunked ? JOURNEY_ARRAYS : SHARED_ARRAYS));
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
        .queries = slot->host[BUF_INPUT],
        .key_ranges = slot->host[BUF_KEY_RANGES],
        .edges = slot->host[BUF_EDGES],
        .keys = (struct batch_header *)slot->host[BUF_OUTPUT] + 1,
    };
    return slot;
}

void slot_destroy(struct slot *slot)
{
    if (slot == NULL)
        return;
    for (enum slot_buffer array = 0; array < JOURNEY_ARRAYS; array++)
        opencl_unpin(slot->queue, slot->pinned[array], slot->host[array]);
    if (slot->queue != NULL) {
        clFinish(slot->queue);
        clReleaseCommandQueue(slot->queue);
    }
    for (enum slot_buffer array = 0; array < BUFFERS; array++)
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

size_t slot_output_size(const struct slot *slot, enum scalar type)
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
    uint64_t *inbox = slot->host[BUF_INPUT];
    char *end = mempcpy(inbox + slot_groups_at(slot), batch->groups,
                        batch->used.groups * sizeof(struct query_group));
    return slot_send(slot, BUF_INPUT, (size_t)(end - (char *)inbox), error) &&
           (!op_has(batch->op, IN_KEY_RANGES) ||
            slot_send(slot, BUF_KEY_RANGES, batch->used.queries * sizeof(struct key_range),
                      error)) &&
           (!op_has(batch->op, IN_EDGES) ||
            slot_send(slot, BUF_EDGES, batch->used.results * sizeof *batch->edges, error));
}

bool slot_download(struct slot *slot, enum scalar type, struct error *error)
{
    struct batch *batch = &slot->batch;
    batch->ids = (uint32_t *)((char *)batch->keys + batch->used.results * scalar_size(type));
    return slot_fetch(slot, BUF_OUTPUT, slot_output_size(slot, type), error) &&
           slot_fetch_traces(slot, error);
}

bool slot_send(struct slot *slot, enum slot_buffer array, size_t size, struct error *error)
{
    return opencl_ok(clEnqueueWriteBuffer(slot->queue, slot->device[array], CL_FALSE, 0, size,
                                          slot->host[array], 0, NULL, NULL),
                     "taking in queries", error);
}

bool slot_fetch_traces(struct slot *slot, struct error *error)
{
    return slot->device[BUF_TRACES] == NULL ||
           slot_fetch(slot, BUF_TRACES, slot->batch.used.queries * sizeof(struct trace), error);
}

bool slot_fetch(struct slot *slot, enum slot_buffer array, size_t size, struct error *error)
{
    return opencl_ok(clEnqueueReadBuffer(slot->queue, slot->device[array], CL_FALSE, 0, size,
                                         slot->host[array], 0, NULL, NULL),
                     "returning results", error);
}

bool slot_fill(struct slot *slot, enum slot_buffer array, cl_uint word, size_t size,
               struct error *error)
{
    return opencl_ok(clEnqueueFillBuffer(slot->queue, slot->device[array], &word, sizeof word, 0,
                                         size, 0, NULL, NULL),
                     "clearing memory", error);
}

bool slot_clear_results(struct slot *slot, enum scalar type, struct error *error)
{
    return slot_fill(slot, BUF_OUTPUT, 0, slot_output_size(slot, type), error);
}

bool slot_clear_traces(struct slot *slot, struct error *error)
{
    return slot_fill(slot, BUF_TRACES, 0, slot->batch.used.queries * sizeof(struct trace), error);
}

bool slot_wait(struct slot *slot, struct error *error)
{
    return opencl_ok(clFinish(slot->queue), "searching", error);
}

bool slot_read_counters(struct slot *slot, struct error *error)
{
    return slot_fetch(slot, BUF_COUNTERS, sizeof(struct round_counters), error) &&
           slot_wait(slot, error);
}

bool slot_poison(struct slot *slot, struct error *error)
{
    const cl_uint rubbish = 0xdeadbeef;
    const struct batch_size *used = &slot->batch.used;
    slot->header_is_zero = false;
    return slot_fill(slot, BUF_OUTPUT, rubbish, output_size(used->results, SCALAR_F64), error) &&
           slot_fill(slot, BUF_TRACES, rubbish, used->queries * sizeof(struct trace), error) &&
           slot_fill(slot, BUF_MASKS, 0, slot->pair_capacity * sizeof(cl_uint4), error);
}
