/* What a trial runs on: its points on a device, a slot, and queries to draw. */
#ifndef DAEMON_ENGINE_SELFTEST_FIXTURE_H
#define DAEMON_ENGINE_SELFTEST_FIXTURE_H

#include "daemon/engine/search.h"
#include "daemon/engine/selftest/chunked_fixture.h"
#include "daemon/index/distance.h"

struct stage {
    const struct test_case *trial;
    struct device *device;
    uint64_t random;
    double periods[MAX_DIMENSIONS];
    struct points points, queries;
    struct key_converter converter;
    struct strategy path;
    struct tree *tree;
    struct resident *resident;
    struct slot *slot;
    struct circuit *circuit; /* in place of the resident, for a tree in chunks */
};

/* It must be cleared, even after a failure. */
bool stage_init(struct stage *stage, struct device *device, const struct test_case *trial,
                struct error *error);
void stage_clear(struct stage *stage);

/* Gives it a slot for batches of that many asks, queries and results. Unless it says how many
 * bytes those queries are, each is a point. */
bool stage_make_room(struct stage *stage, struct batch_size size, struct error *error);

/* Replaces the queries by new ones. */
bool stage_draw_queries(struct stage *stage, struct error *error);

/* Replaces those by a run of the index's own rows, and returns the first; or NO_ID if it has too
 * few. */
uint32_t stage_take_own_rows(struct stage *stage);

/* The distance of a query's k-th neighbour, or its last: a radius with a point right on it. */
bool stage_find_boundary(const struct stage *stage, const void *coordinates, uint32_t k,
                         double *radius, struct error *error);

/* Compiles for an op other than the walk's. */
bool stage_equip(struct stage *stage, const struct op *op, struct error *error);

/* Spoils the last results, and what lies beyond the batch's queries. A kernel that overruns those
 * then fails every time, and not by the luck of what memory holds. A launch may have a work-group
 * for each query, so the slot should have room for twice as many. */
bool stage_poison(struct slot *slot, struct error *error);

/* Searches the slot's batch, after spoiling the last results. */
bool stage_search(struct stage *stage, struct error *error);

/* Whether a batch took the slices and visits that the trial expects. */
bool check_run(const struct test_case *trial, const struct batch_run *run, struct error *error);

/* Of a whole tree; among chunks, it tells only of the last visit. */
static inline struct trace stage_trace(const struct stage *stage, uint32_t query)
{
    return ((const struct trace *)stage->slot->host[TRACES])[query];
}

/* The kinds of trial. */
bool walks_agree(struct stage *stage, struct error *error);
bool tours_agree(struct stage *stage, struct error *error);
bool charts_agree(struct stage *stage, struct error *error);
bool matches_agree(struct device *device, const struct test_case *trial, struct error *error);

#endif
