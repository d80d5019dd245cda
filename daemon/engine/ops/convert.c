/* OP_CONVERT: rows into queries before another op's batch, and its results into replies after. It
 * has no batches of its own. */
#include "daemon/engine/ops/convert.h"

#include <semaphore.h>
#include <stdlib.h>

#include "daemon/engine/selftest/convert_test.h"
#include "daemon/engine/selftest/trial.h"

#define GROUP 256

static bool compile_kernels(const struct compilation *compilation)
{
    return compile(compilation, &convert_source, (struct grid){GROUP, GROUP, 0}, "%s", "");
}

static bool launch(const struct exec *exec, size_t elements, struct kernel_call call)
{
    return op_kernels_launch(&exec->resident->kernels[OP_CONVERT], exec->slot->queue, elements,
                             call, exec->error);
}

/* ---- Pinning ---- */

/* NVIDIA's driver pins memory for as long as a buffer wraps it, and then copies to any part of it
 * at the speed of the bus. The buffer itself is never used. */
struct wrapper {
    struct pin pin;
    cl_mem buffer;
    sem_t deleted;
};

static void CL_CALLBACK on_deleted(cl_mem buffer, void *deleted)
{
    (void)buffer;
    sem_post(deleted);
}

/* A driver may delete a buffer some time after its release. If another client's memory had this
 * address by then, copies for that client would reach these pages. */
static void unpin(struct pin *pin)
{
    struct wrapper *wrapper = CONTAINER_OF(pin, struct wrapper, pin);
    sem_init(&wrapper->deleted, 0, 0);
    bool is_watched = wrapper->buffer != NULL &&
                      clSetMemObjectDestructorCallback(wrapper->buffer, on_deleted,
                                                       &wrapper->deleted) == CL_SUCCESS;
    opencl_release(wrapper->buffer);
    while (is_watched && sem_wait(&wrapper->deleted) != 0)
        continue;
    sem_destroy(&wrapper->deleted);
    free(wrapper);
}

/* Memory that cannot be pinned is only slower to copy. */
static void pin_memory(const struct exec *exec, struct shared_memory *memory)
{
    pthread_mutex_lock(&memory->lock);
    struct pin **pin = &memory->pins[exec->run->device];
    struct wrapper *wrapper = *pin == NULL ? malloc(sizeof *wrapper) : NULL;
    if (wrapper != NULL) {
        wrapper->pin.release = unpin;
        wrapper->buffer = clCreateBuffer(exec->resident->device->context, CL_MEM_USE_HOST_PTR,
                                         memory->size, memory->bytes, &(cl_int){0});
        *pin = &wrapper->pin;
    }
    pthread_mutex_unlock(&memory->lock);
}

/* ---- Queries ---- */

static bool make_queries(const struct exec *exec, const struct conversion *conversion, cl_uint nth)
{
    const struct device_tree *tree = exec->tree;
    const struct query_args query = {
        .type = tree->shape.type,
        .dimensions = tree->shape.dimensions,
        .lanes = tree->shape.flat ? 1 : TILE,
        .tiles = tree->parts[TREE_TILES],
        .input = exec_buffer(exec, BUF_INPUT),
        .first_query = conversion->first_query,
        .count = conversion->queries,
    };
    if (conversion->source == ROWS_OWN)
        return launch(exec, (size_t)query.count * query.dimensions,
                      CALL(gather_rows, query, tree->positions, conversion->first_row));
    cl_mem rows = exec_buffer(exec, BUF_STAGING);
    return opencl_ok(clEnqueueWriteBuffer(exec->slot->queue, rows, CL_FALSE, 0,
                                          conversion->rows_size, conversion->rows, 0, NULL, NULL),
                     "taking in queries", exec->error) &&
           launch(exec, query.count,
                  CALL(convert_rows, query, conversion->row_format, rows, tree->parts[TREE_PERIODS],
                       exec_buffer(exec, BUF_OUTCOMES), nth));
}

static size_t outcomes_size(const struct batch *batch)
{
    return batch->used.groups * sizeof(struct conversion_outcome);
}

bool convert_queries(const struct exec *exec)
{
    const struct batch *batch = &exec->slot->batch;
    if (batch->conversions == NULL)
        return true;
    bool ok = slot_fill(exec->slot, BUF_OUTCOMES, NO_ID, outcomes_size(batch), exec->error);
    cl_uint nth = 0;
    for (struct conversion *each = batch->conversions; ok && each != NULL;
         each = each->next, nth++) {
        if (each->memory != NULL)
            pin_memory(exec, each->memory);
        ok = each->source == ROWS_STORED || make_queries(exec, each, nth);
    }
    return ok;
}

/* ---- Results ---- */

static bool write_reply(const struct exec *exec, const struct conversion *conversion, cl_uint nth)
{
    const struct device_tree *tree = exec->tree;
    bool may_skip = conversion->source == ROWS_OWN && tree->shape.points < tree->rows;
    const struct result_args result = {
        .type = tree->shape.type,
        .output = exec_buffer(exec, BUF_OUTPUT),
        .result_count = exec->slot->batch.used.results,
        .first_result = conversion->first_result,
        .k = conversion->k,
        .count = conversion->queries,
        .positions = may_skip ? tree->positions : NULL,
        .first_row = conversion->first_row,
        .format = conversion->reply_format,
        .reply = exec_buffer(exec, BUF_STAGING),
    };
    /* The search is over, so the buffers that sorted its queries are free. */
    cl_mem starts = exec_buffer(exec, BUF_SORT_ENTRIES), totals = exec_buffer(exec, BUF_ORDER);
    /* Whatever the kernels leave unwritten would otherwise show another client's bytes. */
    if (!exec_clear(exec, BUF_STAGING, conversion->reply_size))
        return false;
    bool ok = result.format.starts[REPLY_COUNTS] == NO_ARRAY
                  ? launch(exec, result.count, CALL(write_kth, result))
                  : launch(exec, result.count, CALL(count_neighbours, result, starts, totals)) &&
                        launch(exec, result.count,
                               CALL(write_neighbours, result, starts, totals, tree->labels,
                                    exec_buffer(exec, BUF_OUTCOMES), nth));
    return ok &&
           opencl_ok(clEnqueueReadBuffer(exec->slot->queue, result.reply, CL_FALSE, 0,
                                         conversion->reply_size, conversion->reply, 0, NULL, NULL),
                     "returning results", exec->error);
}

bool convert_results(const struct exec *exec)
{
    const struct batch *batch = &exec->slot->batch;
    if (batch->conversions == NULL)
        return true;
    cl_uint nth = 0;
    for (struct conversion *each = batch->conversions; each != NULL; each = each->next, nth++) {
        if (each->reply != NULL && !write_reply(exec, each, nth))
            return false;
    }
    if (!slot_fetch(exec->slot, BUF_OUTCOMES, outcomes_size(batch), exec->error) ||
        !slot_wait(exec->slot, exec->error))
        return false;
    const struct conversion_outcome *outcome = exec->slot->host[BUF_OUTCOMES];
    for (struct conversion *each = batch->conversions; each != NULL; each = each->next)
        each->outcome = *outcome++;
    return true;
}

/* One program serves every index, so its trial has a test case for each kind of arithmetic. */
static bool trial(struct device *device, const struct variant *variant, bool is_warm_up,
                  struct error *error)
{
    static const uint32_t ks[] = {3, 0};
    struct test_case tests[] = {
        {.metric = METRIC_EUCLIDEAN, .type = SCALAR_F32, .periodic = true},
        {.metric = METRIC_COSINE, .type = SCALAR_F32},
        {.metric = METRIC_SPHERE, .type = SCALAR_F64},
        {.metric = METRIC_DOT, .type = SCALAR_F32, .flat = true},
    };
    bool ok = true;
    for (size_t i = 0; ok && i < (is_warm_up ? 1 : sizeof tests / sizeof *tests); i++) {
        tests[i].backend = variant->backend;
        tests[i].ops = OP_BIT(OP_CONVERT);
        tests[i].seed = TRIAL_SEED;
        tests[i].dimensions = 2;
        tests[i].rows = tests[i].queries = 2 * GROUP + 1;
        tests[i].ks = ks;
        ok = test_case_run(device, &tests[i], error);
    }
    return ok;
}

const struct op convert_op = {
    .id = OP_CONVERT,
    .name = "conversions",
    .compile = compile_kernels,
    .test = convert_test_run,
    .trial = trial,
};
