/* What a trial runs on: its points on a device, a slot, and queries to draw. */
#ifndef DAEMON_ENGINE_SELFTEST_FIXTURE_H
#define DAEMON_ENGINE_SELFTEST_FIXTURE_H

#include "daemon/engine/search.h"
#include "daemon/engine/selftest/chunked_fixture.h"
#include "daemon/index/space.h"

struct fixture {
    const struct test_case *test;
    struct device *device;
    uint64_t random;
    double periods[MAX_DIMENSIONS];
    struct points points, queries;
    struct key_converter converter;
    struct strategy strategy;
    struct tree *tree;
    struct device_tree *resident;
    struct slot *slot;
    struct circuit *circuit; /* in place of the resident, for a tree in chunks */
};

/* It must be cleared, even after a failure. */
bool fixture_init(struct fixture *fixture, struct device *device, const struct test_case *test,
                  struct error *error);
void fixture_clear(struct fixture *fixture);

/* Gives it a slot for batches of that many asks, queries and results. Unless it says how many
 * bytes those queries are, each is a point. */
bool fixture_make_room(struct fixture *fixture, struct batch_size size, struct error *error);

/* Replaces the queries by new ones. */
bool fixture_draw_queries(struct fixture *fixture, struct error *error);

/* Replaces those by a run of the index's own rows, and returns the first; or NO_ID if it has too
 * few. */
uint32_t fixture_take_own_rows(struct fixture *fixture);

/* The distance of a query's k-th neighbour, or its last: a radius with a point right on it. */
bool fixture_find_boundary(const struct fixture *fixture, const void *coordinates, uint32_t k,
                           double *radius, struct error *error);

/* Compiles for an op other than the walk's. */
bool fixture_equip(struct fixture *fixture, const struct op *op, struct error *error);

/* Spoils the last results, and what lies beyond the batch's queries. A kernel that overruns those
 * then fails every time, and not by the luck of what memory holds. A launch may have a work-group
 * for each query, so the slot should have room for twice as many. */
bool fixture_poison(struct slot *slot, struct error *error);

/* Searches the slot's batch, after spoiling the last results. */
bool fixture_search(struct fixture *fixture, struct error *error);

/* Whether a batch took the slices and visits that the trial expects. */
bool check_run(const struct test_case *test, const struct batch_run *run, struct error *error);

/* Of a whole tree; among chunks, it tells only of the last visit. */
static inline struct trace fixture_trace(const struct fixture *fixture, uint32_t query)
{
    return ((const struct trace *)fixture->slot->host[BUF_TRACES])[query];
}

/* The kinds of trial. */
bool walks_agree(struct fixture *fixture, struct error *error);
bool tours_agree(struct fixture *fixture, struct error *error);
bool charts_agree(struct fixture *fixture, struct error *error);
bool matches_agree(struct device *device, const struct test_case *test, struct error *error);

#endif
