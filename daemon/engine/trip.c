#include "daemon/engine/trip.h"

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
        ARGUMENT(slot->batch.used.asks),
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
    for (uint32_t i = 0; i < batch->used.asks; i++)
        needed[depth_for(toolkit->tuning, batch->asks[i].k)] = true;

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
