#include "daemon/engine/slot.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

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

/* Room for the batch's coordinates as 16-bit codes, and at least for one block of its longest rows.
 */
static size_t query_codes_size(const struct batch_size *capacity)
{
    size_t longest = MIN(capacity->query_bytes / sizeof(float), MAX_DIMENSIONS);
    size_t block = FILTER_QUERIES * CODE_COLUMNS(longest);
    return sizeof(cl_short) * MAX(block, capacity->query_bytes / sizeof(float));
}

uint32_t slot_most_scanned(const struct slot *slot, uint32_t dimensions)
{
    size_t block = sizeof(cl_short) * FILTER_QUERIES * CODE_COLUMNS(dimensions);
    return (uint32_t)MIN(query_codes_size(&slot->batch.capacity) / block * FILTER_QUERIES,
                         MAX_SCANNED);
}

/* The sizes that go by the queries alone. */
static void measure_query_buffers(const struct batch_size *size, const struct op *op,
                                  size_t sizes[BUFFERS])
{
    size_t queries = size->queries;
    if (op_has(op, IN_KEY_RANGES)) {
        sizes[BUF_KEY_RANGES] = queries * sizeof(struct key_range);
        sizes[BUF_SELECTIONS] = most_selections(size) * sizeof(struct select_state);
        sizes[BUF_RADIX_COUNTS] = most_selections(size) * sizeof(cl_uint) * RADIX_BINS;
        sizes[BUF_FILLED] = queries * sizeof(cl_uint);
    }
    sizes[BUF_NEAREST_CHUNKS] = sizes[BUF_GATHERED] = queries * sizeof(cl_uint);
    for (int i = 0; i < OP_SCRATCH; i++)
        sizes[BUF_SCRATCH + i] = MAX(sizes[BUF_SCRATCH + i],
                                     queries * op->scratch[i].each_query + op->scratch[i].besides);
}

/* A buffer that the slot does not need stays 0. */
static void measure_buffers(const struct slot_plan *plan, size_t sizes[BUFFERS])
{
    const struct batch_size *capacity = &plan->capacity;
    size_t queries = capacity->queries, pairs = (size_t)plan->pairs + MAX_QUOTA;
    for (enum op_id id = 0; id < OP_COUNT; id++) {
        const struct op *op = plan->only_op != NULL ? plan->only_op : ops[id];
        measure_query_buffers(capacity, op, sizes);
        if (op_has(op, IN_EDGES))
            sizes[BUF_EDGES] = MAX(sizes[BUF_EDGES], most_results(capacity, op) * sizeof(uint64_t));
    }
    sizes[BUF_INPUT] =
        capacity->query_bytes + sizeof(uint64_t) + capacity->groups * sizeof(struct query_group);
    sizes[BUF_OUTPUT] = output_size(capacity->results, SCALAR_F64);
    sizes[BUF_COUNTERS] =
        sizeof(struct round_counters) +
        MAX(plan->leaves, MIN(plan->leaves * MAX_STRIPES, STRIPED_COUNTERS)) * sizeof(cl_uint);
    sizes[BUF_TRACES] = plan->traced ? queries * sizeof(struct trace) : 0;

    if (plan->converts) {
        /* A row as it is given may be twice as wide as a query. */
        sizes[BUF_STAGING] = MAX(2 * capacity->query_bytes, MAX_REPLY_SIZE);
        sizes[BUF_OUTCOMES] = capacity->groups * sizeof(struct conversion_outcome);
    }

    sizes[BUF_PROJECTIONS] = capacity->query_bytes + queries * sizeof(cl_double);
    sizes[BUF_SORT_ENTRIES] = queries * sizeof(cl_uint2);
    sizes[BUF_SORT_STARTS] = sizeof(cl_uint) << MAX_SPLIT_LEVELS;
    sizes[BUF_ORDER] = queries * sizeof(cl_uint);

    sizes[BUF_PAIRS] = pairs * sizeof(struct pair);
    sizes[BUF_PAIR_LEAVES] = pairs * sizeof(cl_uint);
    sizes[BUF_BUCKETS] = pairs * sizeof(cl_uint2);
    sizes[BUF_JOBS] = most_jobs(pairs, plan->leaves) * sizeof(cl_uint2);
    sizes[BUF_MASKS] = pairs * sizeof(cl_uint4);

    size_t scanned = MIN(roundup(queries, FILTER_QUERIES), MAX_SCANNED);
    sizes[BUF_SCANNED] = scanned * sizeof(struct flat_query);
    sizes[BUF_TESTS] = scanned * sizeof(struct query_test);
    sizes[BUF_QUERY_CODES] = query_codes_size(capacity);

    if (plan->chunked)
        sizes[BUF_CHUNK_MARKS] = MAX_CHUNKS * sizeof(cl_uint);
    else
        sizes[BUF_NEAREST_CHUNKS] = sizes[BUF_GATHERED] = 0;
}

/* The buffers that need pinned memory on the host too. */
static uint32_t mirrored_buffers(const struct slot_plan *plan)
{
    uint32_t mirrored = BUFFER_BIT(BUF_INPUT) | BUFFER_BIT(BUF_OUTPUT) |
                        BUFFER_BIT(BUF_KEY_RANGES) | BUFFER_BIT(BUF_EDGES) |
                        BUFFER_BIT(BUF_COUNTERS) | BUFFER_BIT(BUF_TRACES) |
                        BUFFER_BIT(BUF_CHUNK_MARKS) | BUFFER_BIT(BUF_OUTCOMES);
    for (enum op_id id = 0; plan->chunked && id < OP_COUNT; id++)
        mirrored |= ops[id]->carried;
    return mirrored;
}

size_t slot_size(const struct slot_plan *plan)
{
    size_t sizes[BUFFERS] = {0}, size = 0;
    measure_buffers(plan, sizes);
    for (enum slot_buffer buffer = 0; buffer < BUFFERS; buffer++)
        size += sizes[buffer];
    return size;
}

static cl_int add_buffer(struct slot *slot, cl_context context, enum slot_buffer buffer,
                         size_t size, bool mirrored)
{
    cl_int status = opencl_claim(context, slot->queue, size, &slot->device[buffer]);
    if (status != CL_SUCCESS || !mirrored)
        return status;
    return opencl_pin(context, slot->queue,
                      buffer == BUF_COUNTERS ? sizeof(struct round_counters) : size,
                      &slot->pinned[buffer], &slot->host[buffer]);
}

struct slot *slot_create(struct device *device, const struct slot_plan *plan, struct error *error)
{
    struct slot *slot =
        calloc(1, sizeof *slot + plan->capacity.groups * sizeof(struct query_group));
    if (slot == NULL) {
        error_no_memory(error);
        return NULL;
    }
    size_t sizes[BUFFERS] = {0};
    measure_buffers(plan, sizes);

    cl_int status;
    slot->queue = clCreateCommandQueue(device->context, device->info.id, 0, &status);
    for (enum slot_buffer buffer = 0; status == CL_SUCCESS && buffer < BUFFERS; buffer++) {
        if (sizes[buffer] > 0)
            status = add_buffer(slot, device->context, buffer, sizes[buffer],
                                (mirrored_buffers(plan) & BUFFER_BIT(buffer)) != 0);
    }
    if (!opencl_ok(status, "making room for batches", error) || !slot_wait(slot, error)) {
        slot_destroy(slot);
        return NULL;
    }

    slot->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    slot->pair_capacity = plan->pairs;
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
    for (enum slot_buffer buffer = 0; buffer < BUFFERS; buffer++)
        opencl_unpin(slot->queue, slot->pinned[buffer], slot->host[buffer]);
    if (slot->queue != NULL) {
        clFinish(slot->queue);
        clReleaseCommandQueue(slot->queue);
    }
    for (enum slot_buffer buffer = 0; buffer < BUFFERS; buffer++)
        opencl_release(slot->device[buffer]);
    free(slot);
}

struct slot slot_view(const struct slot *own, const struct slot *lender)
{
    struct slot slot = {
        .batch = own->batch,
        .pair_capacity = lender->pair_capacity,
        .queue = lender->queue,
    };
    memcpy(slot.device, lender->device, sizeof slot.device);
    memcpy(slot.host, own->host, sizeof slot.host);
    return slot;
}

size_t slot_output_size(const struct slot *slot, enum scalar type)
{
    const struct batch *batch = &slot->batch;
    size_t result = batch->op->output == OUT_COUNTS   ? sizeof *batch->counts
                    : batch->op->output == OUT_TOTALS ? sizeof *batch->totals
                                                      : scalar_size(type) + sizeof *batch->ids;
    return sizeof(struct batch_header) + batch->used.results * result;
}

size_t slot_used_size(const struct slot *slot, enum slot_buffer buffer)
{
    size_t sizes[BUFFERS] = {0};
    measure_query_buffers(&slot->batch.used, slot->batch.op, sizes);
    return sizes[buffer];
}

static bool send_range(struct slot *slot, enum slot_buffer buffer, size_t start, size_t end,
                       struct error *error)
{
    return opencl_ok(clEnqueueWriteBuffer(slot->queue, slot->device[buffer], CL_FALSE, start,
                                          end - start, (char *)slot->host[buffer] + start, 0, NULL,
                                          NULL),
                     "taking in queries", error);
}

bool slot_upload(struct slot *slot, struct error *error)
{
    const struct batch *batch = &slot->batch;
    uint64_t *input = slot->host[BUF_INPUT];
    char *end = mempcpy(input + slot_groups_at(slot), batch->groups,
                        batch->used.groups * sizeof(struct query_group));
    size_t start = batch->converted_groups == batch->used.groups ? batch->used.query_bytes : 0;
    return send_range(slot, BUF_INPUT, start, (size_t)(end - (char *)input), error) &&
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
           (slot->device[BUF_TRACES] == NULL ||
            slot_fetch(slot, BUF_TRACES, batch->used.queries * sizeof(struct trace), error));
}

bool slot_send(struct slot *slot, enum slot_buffer buffer, size_t size, struct error *error)
{
    return send_range(slot, buffer, 0, size, error);
}

bool slot_fetch(struct slot *slot, enum slot_buffer buffer, size_t size, struct error *error)
{
    return opencl_ok(clEnqueueReadBuffer(slot->queue, slot->device[buffer], CL_FALSE, 0, size,
                                         slot->host[buffer], 0, NULL, NULL),
                     "returning results", error);
}

bool slot_fill(struct slot *slot, enum slot_buffer buffer, cl_uint word, size_t size,
               struct error *error)
{
    return opencl_ok(clEnqueueFillBuffer(slot->queue, slot->device[buffer], &word, sizeof word, 0,
                                         size, 0, NULL, NULL),
                     "clearing memory", error);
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
