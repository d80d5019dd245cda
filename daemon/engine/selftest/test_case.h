/* A test case is one seeded input, which some ops search on a device and compare with a plain scan.
 * The kernel tests, `knnd --self-test` and a variant's trial are all tables of these. */
#ifndef DAEMON_ENGINE_SELFTEST_TEST_CASE_H
#define DAEMON_ENGINE_SELFTEST_TEST_CASE_H

#include "daemon/engine/batch.h"
#include "daemon/engine/selftest/sample.h"
#include "daemon/engine/strategy.h"

#define OP_BIT(id) (1U << (id))

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the fields are grouped by meaning */
struct test_case {
    enum backend backend;
    unsigned ops; /* an OP_BIT() for each; they share one index */
    uint64_t seed;

    /* The index. */
    enum metric metric;
    enum scalar type;
    uint32_t dimensions; /* as they are given */
    enum sample sample;
    uint32_t rows;
    bool periodic, rotated, flat;
    bool quantised, unflushed; /* the float16 filter; or no flush at all */
    /* Unless `chunk_leaves` is 0, the tree is cut into chunks of that many leaves. Those are
     * divided into `shares`, as if each were a device with a cache of `cache_entries`. */
    uint32_t chunk_leaves, shares, cache_entries;

    /* The queries. */
    const uint32_t *ks; /* ended by 0; they share one batch. For histograms, the numbers of bins. */
    double displacement;   /* of the queries from the points, along every axis */
    uint32_t queries;      /* for each k and each kind of query */
    bool sideways;         /* the displacement is along the first axis only */
    uint32_t repeats;      /* of one query, to count more pairs than 32 bits hold */
    uint32_t most_columns; /* of a histogram query, unless this is 0 */

    /* A match has these in place of a metric, type and sample. */
    uint64_t values;  /* how many there are to draw from, around 0; or 0 for every int64 */
    uint32_t highest; /* what each query's weights add up to, which some row scores */
    bool multivalued; /* a row has several keywords in a column */

    /* The execution, where it is not the usual. */
    uint32_t slice;  /* the bytes of a time slice */
    uint32_t budget; /* of k-NN's walk before a flush, if more than a leaf */
    uint32_t pairs;  /* in a round of a flush */

    /* Right answers alone would not show a search that takes the wrong way, or reads everything. */
    bool must_flush;    /* at least one query, when it is forced to */
    bool may_fit_slice; /* otherwise, with a `slice`, each batch must take several */
    /* Unless one of these is 0, no query may exceed it. */
    uint32_t tile_limit; /* in a walk or a count; lists have more, by what they find */
    uint32_t leaf_limit; /* in k-NN's flush */
    uint32_t pass_limit; /* groups of 8 that pass its filter, or points that pass a flat one */
    uint32_t step_limit; /* on chunks, by a whole batch */
};

/* The ops that make a range traversal. */
unsigned range_ops(void);

/* Queries, for each k, new points and the index's own, and within distances that a neighbour lies
 * exactly at. Runs each batch by two strategies, compares every result bit for bit, and checks that
 * the intended kernels ran. An error names the case and its seed, and is ERROR_WRONG_ANSWER if the
 * kernels were at fault. */
bool test_case_run(struct device *device, const struct test_case *test, struct error *error);

/* A short form of the kernel tests, for an operator's own device. Reports on standard output, and
 * returns whether every case passed. */
bool self_test(struct device *device, enum backend backend, struct error *error);

#endif
