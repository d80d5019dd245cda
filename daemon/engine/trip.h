/* One batch's way through a device: the steps' shared state, and how they launch their kernels. */
#ifndef DAEMON_ENGINE_TRIP_H
#define DAEMON_ENGINE_TRIP_H

#include "daemon/engine/program.h"
#include "daemon/engine/resident.h"
#include "daemon/engine/slot.h"

struct shelf;

struct trip {
    struct slot *slot;
    const struct resident *resident;
    const struct shelf *shelf; /* in its place, for matches */
    const struct path *path;
    struct error *error;
    struct journey *journey; /* if the tree is in chunks; the resident is then their map */

    /* Set as it is routed. On a visit to a chunk, they are only of the queries that need that. */
    uint32_t queries;
    cl_mem order;           /* their rows, or NULL for the batch's own order */
    const struct kit *kits; /* by errand */
};

/* Launches a kernel over that many elements. */
bool trip_launch(const struct trip *trip, const struct tool *tool, size_t elements,
                 const struct argument *arguments);

/* The same, for one whose own arguments follow SEARCH_ARGUMENTS. */
bool trip_launch_search(const struct trip *trip, const struct tool *tool, size_t elements,
                        const struct argument *own);

/* The same, at each depth that the batch needs. Each takes the queries whose k suits it, so that a
 * large k slows no small one. */
bool trip_launch_depths(const struct trip *trip, const struct tool tools[MAX_DEPTHS],
                        size_t queries, const struct argument *own);

/* Downloads the batch's results, and waits for them. */
bool trip_bring_results(const struct trip *trip);

#endif
