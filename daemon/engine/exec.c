#include "daemon/engine/exec.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"

/* A launch that occupies less than one part in this many of the device is no shorter for that. */
#define SMALLEST_PART 8

bool trip_launch(const struct trip *trip, const struct tool *tool, size_t elements,
                 const struct argument *arguments)
{
    const struct launch launch = {tool->kernel, grid_groups(tool->grid, elements),
                                  tool->grid->group, arguments};
    return program_launch(tool->program, trip->slot->queue, &launch, trip->error);
}

bool trip_launch_search(const struct trip *trip, const struct tool *tool, size_t elements,
                        const struct argument *own)
{
    const struct resident *resident = trip->resident;
    const struct slot *slot = trip->slot;
    cl_uint asks_at = slot_asks_at(slot);
    cl_mem traces = trip->path->traced ? slot->device[TRACES] : NULL;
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
        ARGUMENT(resident->far_blur),
        ARGUMENT(slot->device[INBOX]),
        ARGUMENT(trip->queries),
        ARGUMENT(asks_at),
        ARGUMENT(slot->batch.used.groups),
        ARGUMENT(slot->device[PLACES]),
        ARGUMENT(slot->device[OUTBOX]),
        ARGUMENT(slot->batch.used.results),
        ARGUMENT(slot->device[BOOKMARKS]),
        ARGUMENT(traces),
    };
    arguments_append(all, own);
    return trip_launch(trip, tool, elements, all);
}

bool trip_launch_depths(const struct trip *trip, const struct tool tools[MAX_DEPTHS],
                        size_t queries, const struct argument *own)
{
    const struct toolkit *toolkit = &trip->resident->toolkit;
    const struct batch *batch = &trip->slot->batch;
    bool needed[MAX_DEPTHS] = {false};
    for (uint32_t i = 0; i < batch->used.groups; i++)
        needed[depth_for(toolkit->tuning, batch->groups[i].k)] = true;

    for (unsigned depth = 0; depth < MAX_DEPTHS; depth++) {
        if (needed[depth] && !trip_launch_search(trip, &tools[depth], queries, own))
            return false;
    }
    return true;
}

bool trip_bring_results(const struct trip *trip)
{
    enum scalar keys = trip->shelf != NULL ? MATCH_KEYS : trip->resident->shape.type;
    return slot_download(trip->slot, keys, trip->error) && slot_wait(trip->slot, trip->error);
}

/* ---- Time slices ---- */

static double width_of(const struct trip *trip)
{
    return trip->slot->units * backend_tuning(trip->path->walk)->queries_per_unit;
}

double trip_slice(const struct trip *trip)
{
    const struct tuning *tuning = backend_tuning(trip->path->walk);
    uint64_t each_unit = trip->run->low_latency ? tuning->brief_slice : tuning->slice;
    return (double)(trip->path->slice > 0 ? trip->path->slice : each_unit * trip->slot->units);
}

double trip_read_size(const struct trip *trip)
{
    return (double)(MAX(TILE * tree_row_size(&trip->resident->shape),
                        backend_tuning(trip->path->walk)->least_read));
}

cl_uint trip_budget(const struct trip *trip, double read_size, double teams)
{
    /* Few teams read no faster for having the device to themselves. */
    teams = fmax(teams, width_of(trip));
    return (cl_uint)fmin(fmax(trip_slice(trip) / read_size / teams, 2), NO_BUDGET - 1);
}

bool trip_end_slice(const struct trip *trip)
{
    trip->slot->work = 0;
    trip->run->slices++;
    return trip_yield(trip);
}

bool trip_reserve(const struct trip *trip, double bytes)
{
    struct slot *slot = trip->slot;
    bool ok = slot->work == 0 || slot->work + bytes <= trip_slice(trip) || trip_end_slice(trip);
    slot->work += bytes;
    return ok;
}

bool trip_reserve_part(const struct trip *trip, cl_uint left, double each, cl_uint *count)
{
    double fewest = trip->path->slice > 0 ? 1 : width_of(trip) / SMALLEST_PART;
    double parts = ceil(left / fmax(floor(trip_slice(trip) / each), fewest));
    *count = (cl_uint)ceil(left / parts);
    return trip_reserve(trip, *count * each);
}

bool trip_yield(const struct trip *trip)
{
    if (!slot_wait(trip->slot, trip->error))
        return false;
    if (trip->visit_clock != NULL) {
        uint64_t now = clock_now();
        trip->run->chunk_time += now - *trip->visit_clock;
        *trip->visit_clock = now;
    }
    return trip_heartbeat(trip);
}

bool trip_heartbeat(const struct trip *trip)
{
    struct batch_run *run = trip->run;
    return run->heartbeat == NULL || run->heartbeat(run, trip->error);
}
