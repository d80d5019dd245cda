#include "daemon/engine/exec.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"

/* A launch that occupies less than one part in this many of the device is no shorter for that. */
#define SMALLEST_PART 8

bool exec_launch(const struct exec *exec, const struct tool *tool, size_t elements,
                 const struct argument *arguments)
{
    const struct launch launch = {tool->kernel, grid_groups(tool->grid, elements),
                                  tool->grid->group, arguments};
    return program_launch(tool->program, exec->slot->queue, &launch, exec->error);
}

bool exec_launch_search(const struct exec *exec, const struct tool *tool, size_t elements,
                        const struct argument *own)
{
    const struct device_tree *resident = exec->resident;
    const struct slot *slot = exec->slot;
    cl_uint asks_at = slot_groups_at(slot);
    cl_mem traces = exec->strategy->traced ? slot->device[BUF_TRACES] : NULL;
    struct argument all[MAX_ARGUMENTS] = {
        ARGUMENT(resident->parts[TREE_TILES]),
        ARGUMENT(resident->parts[TREE_IDS]),
        ARGUMENT(resident->parts[TREE_BOXES]),
        ARGUMENT(resident->parts[TREE_BOX_IDS]),
        ARGUMENT(resident->parts[TREE_PLAIN_BOXES]),
        ARGUMENT(resident->parts[TREE_PERIODS]),
        ARGUMENT(resident->shape.tiles),
        ARGUMENT(resident->shape.levels),
        ARGUMENT(resident->shape.first_leaf),
        ARGUMENT(resident->far_margin),
        ARGUMENT(slot->device[BUF_INPUT]),
        ARGUMENT(exec->queries),
        ARGUMENT(asks_at),
        ARGUMENT(slot->batch.used.groups),
        ARGUMENT(slot->device[BUF_PROJECTIONS]),
        ARGUMENT(slot->device[BUF_OUTPUT]),
        ARGUMENT(slot->batch.used.results),
        ARGUMENT(slot->device[BOOKMARKS]),
        ARGUMENT(traces),
    };
    arguments_append(all, own);
    return exec_launch(exec, tool, elements, all);
}

bool exec_launch_k_classes(const struct exec *exec, const struct tool tools[MAX_K_CLASSES],
                           size_t queries, const struct argument *own)
{
    const struct toolkit *toolkit = &exec->resident->toolkit;
    const struct batch *batch = &exec->slot->batch;
    bool needed[MAX_K_CLASSES] = {false};
    for (uint32_t i = 0; i < batch->used.groups; i++)
        needed[k_class_for(toolkit->tuning, batch->groups[i].k)] = true;

    for (unsigned depth = 0; depth < MAX_K_CLASSES; depth++) {
        if (needed[depth] && !exec_launch_search(exec, &tools[depth], queries, own))
            return false;
    }
    return true;
}

bool exec_download(const struct exec *exec)
{
    enum scalar keys = exec->shelf != NULL ? MATCH_KEYS : exec->resident->shape.type;
    return slot_download(exec->slot, keys, exec->error) && slot_wait(exec->slot, exec->error);
}

/* ---- Time slices ---- */

static double width_of(const struct exec *exec)
{
    return exec->slot->units * backend_tuning(exec->strategy->backend)->queries_per_unit;
}

double exec_slice(const struct exec *exec)
{
    const struct tuning *tuning = backend_tuning(exec->strategy->backend);
    uint64_t each_unit = exec->run->low_latency ? tuning->low_latency_slice : tuning->slice;
    return (double)(exec->strategy->slice > 0 ? exec->strategy->slice
                                              : each_unit * exec->slot->units);
}

double exec_read_size(const struct exec *exec)
{
    return (double)(MAX(TILE * tree_row_size(&exec->resident->shape),
                        backend_tuning(exec->strategy->backend)->least_read));
}

cl_uint exec_budget(const struct exec *exec, double read_size, double teams)
{
    /* Few teams read no faster for having the device to themselves. */
    teams = fmax(teams, width_of(exec));
    return (cl_uint)fmin(fmax(exec_slice(exec) / read_size / teams, 2), NO_BUDGET - 1);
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
    double fewest = exec->strategy->slice > 0 ? 1 : width_of(exec) / SMALLEST_PART;
    double parts = ceil(left / fmax(floor(exec_slice(exec) / each), fewest));
    *count = (cl_uint)ceil(left / parts);
    return exec_reserve(exec, *count * each);
}

bool exec_yield(const struct exec *exec)
{
    if (!slot_wait(exec->slot, exec->error))
        return false;
    if (exec->visit_clock != NULL) {
        uint64_t now = clock_now();
        exec->run->chunk_time += now - *exec->visit_clock;
        *exec->visit_clock = now;
    }
    return exec_heartbeat(exec);
}

bool exec_heartbeat(const struct exec *exec)
{
    struct batch_run *run = exec->run;
    return run->heartbeat == NULL || run->heartbeat(run, exec->error);
}
