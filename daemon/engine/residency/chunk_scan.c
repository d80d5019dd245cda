#include "daemon/engine/residency/chunk_scan.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "daemon/engine/ops/query_sort.h"

/* A survey reads a node's boxes one by one, which takes this many times as long as a walk's read.
 */
#define SURVEY_WEIGHT 4

struct pass {
    struct chunk_request request;
    struct exec *exec;
    cl_uint call;
    bool (*step)(struct exec *visit);
};

/* ---- From device to device ---- */

/* The size of what the batch has gathered in an array, and must take along. */
static size_t baggage(const struct exec *exec, enum slot_buffer array)
{
    const struct op *op = exec->slot->batch.op;
    size_t queries = exec->slot->batch.used.queries;
    size_t selecting = op == &knn_select_op ? queries : 0;
    switch (array) {
    case BUF_OUTPUT:
        return slot_output_size(exec->slot, exec->resident->shape.type);
    case BUF_NEAREST_CHUNKS:
        return (op == &knn_op ? queries : selecting) * sizeof(cl_uint);
    case BUF_FILLED:
        return (op == &range_list_op ? queries : selecting) * sizeof(cl_uint);
    case BUF_KEY_RANGES:
        return selecting * sizeof(struct key_range);
    case BUF_SELECTIONS:
        return selecting * sizeof(struct select_state);
    case BUF_RADIX_COUNTS:
        return selecting * RADIX_BINS * sizeof(cl_uint);
    default:
        return 0;
    }
}

/* With slot_fetch() or slot_send(). */
static bool carry_baggage(const struct exec *exec,
                          bool (*copy)(struct slot *, enum slot_buffer, size_t, struct error *))
{
    for (enum slot_buffer array = 0; array < JOURNEY_ARRAYS; array++) {
        size_t size = baggage(exec, array);
        if (size > 0 && !copy(exec->slot, array, size, exec->error))
            return false;
    }
    return true;
}

/* A journey holds one slot at a time, so two that cross cannot wait for each other. */
static bool take_slot(const struct exec *exec, struct slot *slot)
{
    do {
        /* By the calendar, as ThreadSanitizer does not know pthread_mutex_clocklock(). */
        const struct timespec end = clock_time_in(CLOCK_REALTIME, LONGEST_SILENCE);
        exec->journey->taken = pthread_mutex_timedlock(&slot->lock, &end) == 0 ? slot : NULL;
    } while (exec->journey->taken == NULL && exec_heartbeat(exec));
    return exec->journey->taken != NULL;
}

static bool arrive(struct exec *exec)
{
    struct chunk_scan *journey = exec->journey;
    const struct device_share *stop = &journey->shares[exec->run->current];
    if (!take_slot(exec, stop->slot))
        return false;
    journey->stand_in = slot_borrow(journey->origin, stop->slot);
    exec->resident = chunk_cache_top_tree(stop->cache);
    exec->strategy = stop->strategy;
    return slot_upload(exec->slot, exec->error) && route_batch(exec);
}

static bool move(struct exec *exec, unsigned to)
{
    if (to == exec->run->current)
        return true;
    if (!carry_baggage(exec, slot_fetch) || !slot_wait(exec->slot, exec->error))
        return false;
    pthread_mutex_unlock(&exec->journey->taken->lock);
    exec->run->current = to;
    return arrive(exec) && carry_baggage(exec, slot_send);
}

bool chunk_scan_begin(struct chunk_scan *journey, struct exec *exec, struct batch_run *run,
                      struct error *error)
{
    journey->origin = journey->shares[run->current].slot;
    *exec =
        (struct exec){.slot = &journey->stand_in, .run = run, .error = error, .journey = journey};
    return arrive(exec);
}

void chunk_scan_end(struct chunk_scan *journey, bool ok)
{
    if (journey->taken == NULL)
        return;
    if (!ok)
        clFinish(journey->stand_in.queue);
    journey->origin->batch.ids = journey->stand_in.batch.ids;
    pthread_mutex_unlock(&journey->taken->lock);
}

/* ---- From chunk to chunk ---- */

/* For a kernel whose own arguments follow CALL_ARGUMENTS. */
static bool launch(const struct pass *pass, const struct tool *tool, size_t elements,
                   const struct argument *own)
{
    const cl_mem *arrays = pass->exec->slot->device;
    struct argument all[MAX_ARGUMENTS] = {
        ARGUMENT(pass->call), ARGUMENT(arrays[BUF_NEAREST_CHUNKS]),
        ARGUMENT(arrays[BUF_KEY_RANGES]), ARGUMENT(arrays[BUF_SELECTIONS])};
    arguments_append(all, own);
    return exec_launch_search(pass->exec, tool, elements, all);
}

/* Leaves its marks in the host's WANTED. */
static bool survey(const struct pass *pass, const struct chunk_cache *cache)
{
    const struct exec *exec = pass->exec;
    cl_uint chunks = chunk_cache_chunks(cache), full_chunks = chunk_cache_full_chunks(cache);
    size_t size = chunks * sizeof(cl_uint);
    double each = SURVEY_WEIGHT * exec_read_size(exec) * chunks / TILE;
    bool ok = slot_fill(exec->slot, BUF_CHUNK_MARKS, 0, size, exec->error);
    for (cl_uint first = 0, count = 0; ok && first < exec->queries; first += count)
        ok =
            exec_reserve_part(exec, exec->queries - first, each, &count) &&
            launch(pass, &exec->resident->toolkit.survey, count,
                   ARGUMENTS(ARGUMENT(first), ARGUMENT(count), ARGUMENT(chunks),
                             ARGUMENT(full_chunks), ARGUMENT(exec->slot->device[BUF_CHUNK_MARKS])));
    return ok && slot_fetch(exec->slot, BUF_CHUNK_MARKS, size, exec->error) &&
           slot_wait(exec->slot, exec->error);
}

/* Sets how many queries are now in SUMMONED. */
static bool summon(const struct pass *pass, cl_uint chunk, uint32_t *summoned)
{
    const struct exec *exec = pass->exec;
    struct slot *slot = exec->slot;
    bool ok = slot_fill(slot, BUF_COUNTERS, 0, sizeof(struct round_counters), exec->error) &&
              launch(pass, &exec->resident->toolkit.summon, exec->queries,
                     ARGUMENTS(ARGUMENT(chunk), ARGUMENT(exec->order),
                               ARGUMENT(slot->device[BUF_COUNTERS]),
                               ARGUMENT(slot->device[BUF_GATHERED]))) &&
              slot_read_counters(slot, exec->error);
    *summoned = ok ? slot_counters(slot)->unfinished : 0;
    return ok;
}

static bool take_step(const struct pass *pass, const struct device_tree *chunk, uint32_t summoned)
{
    struct exec visit = *pass->exec;
    visit.resident = chunk;
    visit.journey = NULL;
    visit.queries = summoned;
    visit.order = visit.slot->device[BUF_GATHERED];
    visit.visit_clock = &(uint64_t){clock_now()};
    visit.run->chunk_steps++;
    return pass->step(&visit) && exec_yield(&visit);
}

static bool visit(struct chunk_request *request, uint32_t chunk, const struct device_tree *resident)
{
    const struct pass *pass = CONTAINER_OF(request, struct pass, request);
    uint32_t summoned;
    bool ok =
        summon(pass, chunk, &summoned) && (summoned == 0 || take_step(pass, resident, summoned));
    if (!ok)
        clFinish(pass->exec->slot->queue); /* the steps that did start still use the berth */
    return ok;
}

static bool visit_with_all(struct chunk_request *request, uint32_t chunk,
                           const struct device_tree *resident)
{
    (void)chunk;
    const struct pass *pass = CONTAINER_OF(request, struct pass, request);
    if (take_step(pass, resident, pass->exec->queries))
        return true;
    clFinish(pass->exec->slot->queue);
    return false;
}

static bool keep_waiting(struct chunk_request *request)
{
    return exec_heartbeat(CONTAINER_OF(request, struct pass, request)->exec);
}

/* Returns whether any of the stop's chunks is wanted. */
static bool choose_chunks(struct pass *pass, const struct device_share *stop)
{
    const cl_uint *marks = pass->exec->slot->host[BUF_CHUNK_MARKS];
    bool any = false;
    for (uint32_t chunk = stop->first_chunk; chunk < stop->end_chunk; chunk++)
        any |= pass->request.wanted[chunk] = marks[chunk] != 0;
    return any;
}

/* Visits the chunks that the host's WANTED marks, starting at the stop that it has reached. */
static bool make_rounds(struct pass *pass)
{
    struct chunk_scan *journey = pass->exec->journey;
    bool ok = true;
    for (unsigned i = 0, start = pass->exec->run->current; ok && i < MAX_DEVICES; i++) {
        unsigned next = (start + i) % MAX_DEVICES;
        if (choose_chunks(pass, &journey->shares[next]))
            ok = move(pass->exec, next) &&
                 chunk_cache_use(journey->shares[next].cache, &pass->request);
    }
    return ok;
}

bool chunk_scan_pass(struct exec *exec, enum chunk_rule call, bool (*step)(struct exec *visit))
{
    struct chunk_scan *journey = exec->journey;
    if (journey == NULL)
        return step(exec);
    struct pass pass = {
        .request = {.visit = visit, .keep_waiting = keep_waiting, .error = exec->error},
        .exec = exec,
        .call = call,
        .step = step,
    };
    return survey(&pass, journey->shares[exec->run->current].cache) && make_rounds(&pass);
}

bool chunk_scan_all(struct exec *exec, bool (*step)(struct exec *visit))
{
    if (exec->journey == NULL)
        return step(exec);
    struct pass pass = {
        .request = {.visit = visit_with_all, .keep_waiting = keep_waiting, .error = exec->error},
        .exec = exec,
        .step = step,
    };
    memset(exec->slot->host[BUF_CHUNK_MARKS], 1, MAX_CHUNKS * sizeof(cl_uint));
    return make_rounds(&pass);
}
