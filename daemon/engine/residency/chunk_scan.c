#include "daemon/engine/residency/chunk_scan.h"

#include <string.h>

#include "daemon/engine/residency/chunk_cache.h"

/* mark_chunks reads a node's boxes one by one, which takes this many times as long as a walk's
 * read.
 */
#define MARKING_WEIGHT 4

struct chunk_scan {
    const struct device_share *shares;
    struct slot *origin; /* that has the batch */
    struct slot *locked; /* the current device's, once this has its lock */
    struct slot view;    /* the first's batch, with the second's queue and buffers */
};

struct pass {
    struct chunk_request request;
    struct exec *exec;
    bool has_rule; /* or else all queries go to each chunk */
    enum chunk_rule rule;
    bool (*step)(struct exec *exec);
};

/* ---- From device to device ---- */

/* Copies what the batch has gathered so far, by slot_fetch() or slot_send(). */
static bool copy_state(const struct exec *exec,
                       bool (*copy)(struct slot *, enum slot_buffer, size_t, struct error *))
{
    struct slot *slot = exec->slot;
    bool ok =
        copy(slot, BUF_OUTPUT, slot_output_size(slot, exec->resident->shape.type), exec->error);
    for (enum slot_buffer buffer = 0; ok && buffer < BUFFERS; buffer++) {
        if ((slot->batch.op->carried & BUFFER_BIT(buffer)) != 0)
            ok = copy(slot, buffer, slot_used_size(slot, buffer), exec->error);
    }
    return ok;
}

/* A scan holds one slot at a time, so two that cross cannot wait for each other. */
static bool lock_slot(const struct exec *exec, struct slot *slot)
{
    do {
        /* By the calendar, as ThreadSanitizer does not know pthread_mutex_clocklock(). */
        const struct timespec end = clock_time_in(CLOCK_REALTIME, LONGEST_SILENCE);
        exec->scan->locked = pthread_mutex_timedlock(&slot->lock, &end) == 0 ? slot : NULL;
    } while (exec->scan->locked == NULL && exec_heartbeat(exec));
    return exec->scan->locked != NULL;
}

static bool begin_on_current_device(struct exec *exec)
{
    struct chunk_scan *scan = exec->scan;
    const struct device_share *share = &scan->shares[exec->run->current];
    if (!lock_slot(exec, share->slot))
        return false;
    scan->view = slot_view(scan->origin, share->slot);
    return exec_begin(exec, share->resident);
}

static bool move_to_device(struct exec *exec, unsigned device)
{
    if (device == exec->run->current)
        return true;
    if (!copy_state(exec, slot_fetch) || !slot_wait(exec->slot, exec->error))
        return false;
    pthread_mutex_unlock(&exec->scan->locked->lock);
    exec->run->current = device;
    return begin_on_current_device(exec) && copy_state(exec, slot_send);
}

bool chunk_scan_batch(const struct device_share shares[MAX_DEVICES], struct batch_run *run,
                      struct error *error)
{
    struct chunk_scan scan = {shares, .origin = shares[run->current].slot};
    struct exec exec = {&scan.view, run, error, &scan, .downloads = true};
    bool ok = begin_on_current_device(&exec) && exec_op(&exec);
    if (scan.locked == NULL)
        return ok;
    if (!ok)
        clFinish(scan.view.queue);
    scan.origin->batch.ids = scan.view.batch.ids;
    pthread_mutex_unlock(&scan.locked->lock);
    return ok;
}

/* ---- From chunk to chunk ---- */

static struct route_args route_args(const struct pass *pass)
{
    return (struct route_args){
        .rule = pass->rule,
        .nearest_chunks = exec_buffer(pass->exec, BUF_NEAREST_CHUNKS),
        .key_ranges = exec_buffer(pass->exec, BUF_KEY_RANGES),
        .selections = exec_buffer(pass->exec, BUF_SELECTIONS),
    };
}

/* Leaves the marks on the host. */
static bool mark_chunks(const struct pass *pass)
{
    const struct exec *exec = pass->exec;
    cl_uint chunks = chunk_cache_chunks(exec->resident->cache);
    size_t size = chunks * sizeof(cl_uint);
    double each = MARKING_WEIGHT * exec_read_size(exec) * chunks / TILE;
    bool ok = exec_clear(exec, BUF_CHUNK_MARKS, size);
    for (cl_uint first = 0, count = 0; ok && first < exec->queries; first += count)
        ok = exec_reserve_part(exec, exec->queries - first, each, &count) &&
             exec_launch_search(exec, count,
                                CALL(mark_chunks, route_args(pass), .first = first, .count = count,
                                     .chunks = chunks,
                                     .full_chunks = chunk_cache_full_chunks(exec->resident->cache),
                                     .wanted = exec_buffer(exec, BUF_CHUNK_MARKS)));
    return ok && slot_fetch(exec->slot, BUF_CHUNK_MARKS, size, exec->error) &&
           slot_wait(exec->slot, exec->error);
}

/* Narrows a step down to the queries that need its chunk. */
static bool gather_queries(const struct pass *pass, cl_uint chunk, struct exec *step)
{
    const struct exec *exec = pass->exec;
    step->order = exec_buffer(exec, BUF_GATHERED);
    bool ok = exec_clear(exec, BUF_COUNTERS, sizeof(struct round_counters)) &&
              exec_launch_search(
                  exec, exec->queries,
                  CALL(gather_queries, route_args(pass), .chunk = chunk, .order = exec->order,
                       .counters = exec_buffer(exec, BUF_COUNTERS), .gathered = step->order)) &&
              exec_read_counters(exec) != NULL;
    step->queries = ok ? slot_counters(exec->slot)->unfinished : 0;
    return ok;
}

static bool use_chunk(struct chunk_request *request, uint32_t chunk, const struct device_tree *tree)
{
    const struct pass *pass = CONTAINER_OF(request, struct pass, request);
    struct exec step = *pass->exec;
    step.tree = tree;
    step.scan = NULL;
    step.downloads = false;
    bool ok = !pass->has_rule || gather_queries(pass, chunk, &step);
    if (ok && step.queries > 0) {
        uint64_t started = clock_now();
        step.step_clock = &started;
        step.run->chunk_steps++;
        ok = pass->step(&step) && exec_yield(&step);
    }
    if (!ok)
        clFinish(step.slot->queue); /* the kernels that did start still use the cache's entry */
    return ok;
}

static bool keep_waiting(struct chunk_request *request)
{
    return exec_heartbeat(CONTAINER_OF(request, struct pass, request)->exec);
}

/* Returns whether any of the share's chunks is wanted. */
static bool request_chunks(struct pass *pass, const struct device_share *share)
{
    const cl_uint *marks = pass->exec->slot->host[BUF_CHUNK_MARKS];
    bool any = false;
    for (uint32_t chunk = share->first_chunk; chunk < share->end_chunk; chunk++)
        any |= pass->request.wanted[chunk] = marks[chunk] != 0;
    return any;
}

/* Takes the step on each marked chunk, starting with the current device's. */
static bool step_through_chunks(struct pass *pass)
{
    struct exec *exec = pass->exec;
    pass->request.use = use_chunk;
    pass->request.keep_waiting = keep_waiting;
    pass->request.error = exec->error;
    bool ok = true;
    for (unsigned i = 0, start = exec->run->current; ok && i < MAX_DEVICES; i++) {
        unsigned device = (start + i) % MAX_DEVICES;
        if (request_chunks(pass, &exec->scan->shares[device]))
            ok = move_to_device(exec, device) &&
                 chunk_cache_use(exec->resident->cache, &pass->request);
    }
    return ok;
}

bool chunk_scan_pass(struct exec *exec, enum chunk_rule rule, bool (*step)(struct exec *exec))
{
    if (exec->scan == NULL)
        return step(exec);
    struct pass pass = {.exec = exec, .has_rule = true, .rule = rule, .step = step};
    return mark_chunks(&pass) && step_through_chunks(&pass);
}

bool chunk_scan_all(struct exec *exec, bool (*step)(struct exec *exec))
{
    if (exec->scan == NULL)
        return step(exec);
    struct pass pass = {.exec = exec, .step = step};
    memset(exec->slot->host[BUF_CHUNK_MARKS], 1, MAX_CHUNKS * sizeof(cl_uint));
    return step_through_chunks(&pass);
}
