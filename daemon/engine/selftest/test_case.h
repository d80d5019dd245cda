/* One seeded input, searched on a device and held against a plain scan. The kernel tests and
 * `knnd --self-test` are both tables of these. */
#ifndef DAEMON_ENGINE_SELFTEST_TEST_CASE_H
#define DAEMON_ENGINE_SELFTEST_TEST_CASE_H

#include "daemon/engine/batch.h"
#include "daemon/engine/selftest/sample.h"
#include "daemon/engine/strategy.h"

struct test_case {
    enum backend backend;
    enum op_id only_tour;          /* to try, unless this is OP_KNN */
    uint32_t most_columns;         /* to chart, unless this is 0 */
    bool toured, charted, matched; /* it tries those ops, in place of the walk's */
    bool rotated, quantised, unflushed;
    bool periodic, multivalued; /* of points, and of a match's rows */
    bool must_flush;            /* at least one query, when it is forced to */
    bool may_fit_slice;         /* otherwise, with a `slice`, each batch must take several */
    bool sideways;              /* the displacement is along the first axis only */
    enum metric metric;
    enum scalar type;
    uint32_t dimensions; /* as they are given */
    enum sample sample;
    uint32_t rows;
    uint32_t queries;   /* for each k and each kind of ask */
    uint32_t repeats;   /* of one query, to count more pairs than 32 bits hold */
    uint32_t slice;     /* the bytes of a time slice, if not the usual */
    const uint32_t *ks; /* ended by 0; they share one batch. A chart's are its numbers of bins. */
    uint64_t seed;
    double displacement; /* of the queries from the points, along every axis */
    uint32_t budget;     /* of the walk before a flush, if more than a leaf */
    uint32_t pairs;      /* in a round of a flush, if not the usual number */

    /* A match has no use for a metric, type or sample. */
    uint64_t values;  /* how many there are to draw from, around 0; or 0 for every int64 */
    uint32_t highest; /* what each query's weights add up to, which some row scores */

    /* Unless this is 0, the tree is cut into chunks of that many leaves. They are shared out among
     * some stops, as if each were a device with that many berths. */
    uint32_t chunk_leaves, shares, cache_entries;

    /* Right answers alone would not show a search that reads everything. Unless it is 0, no query
     * may exceed: */
    uint32_t tile_limit;   /* in a walk or a count; other tours have more, by what they find */
    uint32_t leaf_limit;   /* in a flush */
    uint32_t group8_limit; /* that pass its filter */
    uint32_t visit_limit;  /* to chunks, by a whole batch */
};

/* Asks, for each k, about new points and the index's own, and within distances that a neighbour
 * lies exactly at. Runs each batch along two paths, compares every result bit for bit, and checks
 * that the intended kernels ran. An error names the trial and its seed, and is
 * ERROR_WRONG_ANSWER if the kernels were at fault. */
bool test_case_run(struct device *device, const struct test_case *test, struct error *error);

#endif
