/* What the tests of the range ops share. An op adds its queries to a batch, with the answers of a
 * plain scan. The batch then runs twice: split and not, and flushed and not. */
#ifndef DAEMON_ENGINE_SELFTEST_RANGE_TEST_H
#define DAEMON_ENGINE_SELFTEST_RANGE_TEST_H

#include "daemon/engine/selftest/fixture.h"

/* One drawn query with one k. */
struct sample_query {
    const void *coordinates;
    uint32_t excluded_id, k;
    double radius;   /* that of its k-th neighbour */
    uint32_t within; /* that radius; ties can make it far more than k */
};

struct range_test {
    struct fixture *fixture;
    struct batch *batch;
    struct sample_query *queries, *end; /* for each k, new points and then the index's own */
    char *coordinates;

    /* What the batch should come to, by its op's output. */
    uint32_t *lengths, *tile_limits; /* [query] */
    char *keys;                      /* [result] */
    uint32_t *ids;
    uint64_t *totals; /* of pairs; or [query], the points of a list without room for them */
};

bool range_test_run(struct fixture *fixture, const struct op *op,
                    void (*add_queries)(struct range_test *test), struct error *error);

/* Adds a query, whose answer the caller notes. It may read `tiles` beyond the test case's limit. */
struct key_range *range_test_add(struct range_test *test, const struct sample_query *query,
                                 double radius, uint32_t results, uint32_t tiles);

/* Adds a query for a list, and notes its answer. It leaves out the nearest `skipped`, as a later
 * page does, and may read its tiles in that many passes. */
void range_test_add_list(struct range_test *test, const struct sample_query *query, double radius,
                         uint32_t results, uint32_t skipped, uint32_t passes);

/* Adds a query with an empty range, as for a skipped row. */
struct key_range *range_test_add_empty(struct range_test *test, uint32_t results);

/* The trial of any range op: a small k, and one that takes a selection. */
bool range_trial(struct device *device, const struct variant *variant, bool is_warm_up,
                 struct error *error);

#endif
