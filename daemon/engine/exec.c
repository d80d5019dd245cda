#include "daemon/engine/exec.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "daemon/engine/ops/convert.h"

/* A launch that occupies less than one part in this many of the device is no shorter for that. */
#define SMALLEST_PART 8

/* ---- Launches ---- */

bool exec_launch(const struct exec *exec, size_t elements, struct kernel_call call)
{
    return op_kernels_launch(&exec->resident->kernels[exec->slot->batch.op->id], exec->slot->queue,
                             elements, call, exec->error);
}

bool exec_launch_search(const struct exec *exec, size_t elements, struct kernel_call call)
{
    const struct device_tree *tree = exec->tree;
    const struct batch_size *used = &exec->slot->batch.used;
    *(struct search_args *)call.arguments = (struct search_args){
        .tiles = tree->parts[TREE_TILES],
        .ids = tree->parts[TREE_IDS],
        .boxes = tree->parts[TREE_BOXES],
        .box_ids = tree->parts[TREE_BOX_IDS],
        .plain_boxes = tree->parts[TREE_PLAIN_BOXES],
        .periods = tree->parts[TREE_PERIODS],
        .tile_count = tree->shape.tiles,
        .levels = tree->shape.levels,
        .first_leaf = tree->shape.first_leaf,
        .far_margin = tree->far_margin,
        .input = exec_buffer(exec, BUF_INPUT),
        .query_count = exec->queries,
        .groups_at = slot_groups_at(exec->slot),
        .group_count = used->groups,
        .projections = exec_buffer(exec, BUF_PROJECTIONS),
        .output = exec_buffer(exec, BUF_OUTPUT),
        .result_count = used->results,
        .traces = exec_traces(exec),
    };
    return exec_launch(exec, elements, call);
}

bool exec_clear(const struct exec *exec, enum slot_buffer buffer, size_t size)
{
    return slot_fill(exec->slot, buffer, 0, size, exec->error);
}

bool exec_clear_used(const struct exec *exec, enum slot_buffer buffer)
{
    return exec_clear(exec, buffer, slot_used_size(exec->slot, buffer));
}

bool exec_clear_results(const struct exec *exec)
{
    return exec_clear(exec, BUF_OUTPUT, slot_output_size(exec->slot, exec->resident->shape.type));
}

const struct round_counters *exec_read_counters(const struct exec *exec)
{
    return slot_read_counters(exec->slot, exec->error) ? slot_counters(exec->slot) : NULL;
}

bool exec_download(const struct exec *exec)
{
    return (!exec->downloads ||
            slot_download(exec->slot, exec->resident->shape.type, exec->error)) &&
           slot_wait(exec->slot, exec->error);
}

/* ---- Starting a batch ---- */

static bool rotate_queries(const struct exec *exec)
{
    const struct device_tree *tree = exec->tree;
    return exec_launch(exec, exec->queries,
                       CALL(rotate_queries, .basis = tree->parts[TREE_BASIS],
                            .dimensions = tree->shape.dimensions, .axes = tree->shape.axes,
                            .queries = exec_buffer(exec, BUF_INPUT), .query_count = exec->queries,
                            .projections = exec_buffer(exec, BUF_PROJECTIONS)));
}

/* Sorts the queries by where they lie, into their `order`. */
static bool sort_queries(const struct exec *exec)
{
    const struct tree_shape *shape = &exec->tree->shape;
    cl_mem entries = exec_buffer(exec, BUF_SORT_ENTRIES),
           starts = exec_buffer(exec, BUF_SORT_STARTS);
    cl_uint levels = MIN(shape->split_levels, exec->tuning->route_levels), bins = 1U << levels;
    return exec_clear(exec, BUF_SORT_STARTS, bins * sizeof(cl_uint)) &&
           exec_launch(
               exec, exec->queries,
               CALL(query_histogram, .planes = exec->tree->parts[TREE_SPLITS], .levels = levels,
                    .projections = exec_buffer(exec, shape->rotated ? BUF_PROJECTIONS : BUF_INPUT),
                    .stride = shape->axes + shape->rotated, .query_count = exec->queries,
                    .entries = entries, .sizes = starts)) &&
           exec_launch(exec, 1, CALL(prefix_sum, .values = starts, .count = bins)) &&
           exec_launch(exec, exec->queries,
                       CALL(query_scatter, .entries = entries, .query_count = exec->queries,
                            .starts = starts, .order = exec->order));
}

/* Whether the queries are all the tree's own points, which its ids list in the best order. */
static bool joins_whole_tree(const struct exec *exec)
{
    const struct conversion *only = exec->slot->batch.conversions;
    return only != NULL && only->source == ROWS_OWN && only->queries == exec->queries &&
           only->queries == exec->tree->rows && only->queries == exec->tree->shape.points;
}

static bool route(struct exec *exec, const struct resident *resident)
{
    exec->resident = resident;
    exec->strategy = resident->strategy;
    exec->tuning = backend_tuning(resident->strategy->backend);
    exec->tree = resident->tree;
    exec->queries = exec->slot->batch.used.queries;
    if (!op_has(exec->slot->batch.op, IN_POINTS))
        return true;
    const struct tree_shape *shape = &exec->tree->shape;
    if (shape->flat)
        return convert_queries(exec);
    bool worthwhile = exec->queries >= exec->tuning->worth_routing && shape->split_levels > 0;
    bool is_whole = joins_whole_tree(exec);
    bool sorts = !is_whole && tristate_resolve(exec->strategy->routing, worthwhile);
    exec->order = is_whole ? exec->tree->parts[TREE_IDS]
                  : sorts  ? exec_buffer(exec, BUF_ORDER)
                           : NULL;
    return convert_queries(exec) && (!shape->rotated || rotate_queries(exec)) &&
           (!sorts || sort_queries(exec));
}

bool exec_begin(struct exec *exec, const struct resident *resident)
{
    return slot_upload(exec->slot, exec->error) && route(exec, resident);
}

bool exec_op(struct exec *exec)
{
    const struct batch *batch = &exec->slot->batch;
    bool is_scan = exec->resident->shape.flat && op_has(batch->op, IN_POINTS);
    return (!exec->strategy->traced ||
            exec_clear(exec, BUF_TRACES, batch->used.queries * sizeof(struct trace))) &&
           (is_scan ? batch->op->run_flat : batch->op->run)(exec);
}

bool exec_batch(struct slot *slot, const struct resident *resident, struct batch_run *run,
                struct error *error)
{
    struct exec exec = {slot, run, error,
                        .downloads = slot->batch.replied_groups < slot->batch.used.groups};
    slot->work = 0;
    bool ok = exec_begin(&exec, resident) && exec_op(&exec) && convert_results(&exec);
    if (!ok)
        clFinish(slot->queue); /* the steps that did start still use the batch and the index */
    return ok;
}

bool exec_on_device(struct slot *slot, const struct resident *resident, struct error *error)
{
    struct exec exec = {slot, &(struct batch_run){0}, .error = error};
    slot->work = 0;
    return route(&exec, resident) && exec_op(&exec);
}

/* ---- Time slices ---- */

double exec_slice(const struct exec *exec)
{
    return strategy_slice(exec->strategy, &exec->resident->device->info, exec->run->low_latency);
}

double exec_read_size(const struct exec *exec)
{
    return (double)(MAX(TILE * tree_row_size(&exec->tree->shape), exec->tuning->least_read));
}

cl_uint exec_budget(const struct exec *exec, double read_size, double subgroups)
{
    /* Few subgroups read no faster for having the device to themselves. */
    subgroups = fmax(subgroups, exec_width(exec));
    return (cl_uint)fmin(fmax(exec_slice(exec) / read_size / subgroups, 2), NO_BUDGET - 1);
}

bool exec_end_slice(const struct exec *exec)
{
    exec->slot->work = 0;
    exec->run->slices++;
    return exec_yield(exec);
}

bool exec_reserve(const struct exec *exec, double bytes)
{
    struct slot *slot = exec->slot;
    bool ok = slot->work == 0 || slot->work + bytes <= exec_slice(exec) || exec_end_slice(exec);
    slot->work += bytes;
    return ok;
}

bool exec_reserve_part(const struct exec *exec, cl_uint left, double each, cl_uint *count)
{
    double fewest = exec->strategy->slice > 0 ? 1 : (double)exec_width(exec) / SMALLEST_PART;
    double parts = ceil(left / fmax(floor(exec_slice(exec) / each), fewest));
    *count = (cl_uint)ceil(left / parts);
    return exec_reserve(exec, *count * each);
}

bool exec_yield(const struct exec *exec)
{
    if (!slot_wait(exec->slot, exec->error))
        return false;
    if (exec->step_clock != NULL) {
        uint64_t now = clock_now();
        exec->run->chunk_time += now - *exec->step_clock;
        *exec->step_clock = now;
    }
    return exec_heartbeat(exec);
}

bool exec_heartbeat(const struct exec *exec)
{
    struct batch_run *run = exec->run;
    return run->heartbeat == NULL || run->heartbeat(run, exec->error);
}
