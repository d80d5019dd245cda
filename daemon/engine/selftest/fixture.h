/* The fixture that an op's test runs on: a test case's index on a device, a slot, and queries to
 * draw. An index in chunks has all its shares on one device, but they share no memory there. */
#ifndef DAEMON_ENGINE_SELFTEST_FIXTURE_H
#define DAEMON_ENGINE_SELFTEST_FIXTURE_H

#include "daemon/engine/residency/chunk_cache.h"
#include "daemon/engine/residency/chunk_scan.h"
#include "daemon/engine/selftest/test_case.h"
#include "daemon/index/scan.h"

struct fixture {
    const struct test_case *test;
    struct device *device;
    struct strategy strategy; /* a test may change it between searches */
    uint64_t random;
    struct dataset data;

    /* Of a tree. */
    double periods[MAX_DIMENSIONS];
    struct points points, queries;
    struct key_converter converter;
    uint64_t random_after_points;

    /* One of each for a whole index, and otherwise one for each share. */
    struct resident *residents[MAX_DEVICES];
    struct slot *slots[MAX_DEVICES];
    struct uploader *uploaders[UPLOADERS];
    _Atomic uint64_t streamed;

    struct batch *batch; /* the first slot's */
};

/* Draws the points and builds their tree on the host, unless an earlier op has. Every op goes on to
 * draw the same queries. */
bool fixture_build_tree(struct fixture *fixture, struct error *error);

/* That, and then fixture_upload(). */
bool fixture_load_points(struct fixture *fixture, const struct op *op, struct error *error);

/* Puts the `data` on the device, unless it is there, and compiles the op. */
bool fixture_upload(struct fixture *fixture, const struct op *op, struct error *error);

/* Gives the fixture an empty batch of that op, with room for that many groups, queries and results.
 * Unless the size says how many bytes those queries are, each is a point. */
bool fixture_make_batch(struct fixture *fixture, const struct op *op, struct batch_size size,
                        struct error *error);

/* Replaces the queries by new ones. */
bool fixture_draw_queries(struct fixture *fixture, struct error *error);

/* Replaces those by a run of the index's own rows, and returns the first; or NO_ID if it has too
 * few. */
uint32_t fixture_take_own_rows(struct fixture *fixture);

/* The distance of a query's k-th neighbour, or its last: a radius with a point right on it. */
bool fixture_find_boundary(const struct fixture *fixture, const void *coordinates, uint32_t k,
                           double *radius, struct error *error);

/* Searches the batch, after spoiling the last results. It checks the time slices and the steps on
 * chunks that the test case expects. */
bool fixture_search(struct fixture *fixture, struct error *error);

/* For a flat index: runs a test of the batch without the filter, and with each build of it. */
bool fixture_scan_each_way(struct fixture *fixture, bool (*run)(void *context, struct error *error),
                           void *context, struct error *error);

/* Checks a query's trace, after such a run on a whole index. */
bool fixture_check_scan(const struct fixture *fixture, uint32_t query, struct error *error);

/* For a whole index; among chunks, a trace tells only of the last device. */
static inline struct trace fixture_trace(const struct fixture *fixture, uint32_t query)
{
    return ((const struct trace *)fixture->slots[0]->host[BUF_TRACES])[query];
}

static inline bool exceeds(uint32_t count, uint32_t limit)
{
    return limit > 0 && count > limit;
}

#endif
