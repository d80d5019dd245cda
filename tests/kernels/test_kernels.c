/* The kernel tests: backend x type x dimension x input x op x k, bit for bit against a plain scan.
 *
 *     test-kernels [PATTERN]     runs the cases whose names match, such as 'ptx/f64/?/noise'
 *
 * After the dimension, "f" is a flat index, "r" a rotated tree, "h" the float16 filter, "p" a
 * periodic box and "m" several keywords to a column. Any metric but the Euclidean follows.
 * KNND_TEST_DEVICE chooses the device, KNND_TEST_SEED repeats a run, and KNND_TEST_BRIEF cuts it
 * short. */
#include "tests/testing.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "daemon/engine/batch.h"
#include "daemon/engine/selftest/test_case.h"

#define MAX_CASES 8192

/* More than one step of the int8 filter, and not a whole number of any kernel's. */
#define FLAT_DIMENSIONS 70

#define KNN OP_BIT(OP_KNN)
#define HISTOGRAM OP_BIT(OP_HISTOGRAM)
#define MATCH OP_BIT(OP_MATCH)
#define BUILD OP_BIT(OP_BUILD)
#define CONVERT OP_BIT(OP_CONVERT)

/* Each side of every class of k that k-NN is built for. */
static const uint32_t every_k[] = {1, 2, 10, 31, 32, 33, 128, 129, 1000, MAX_KNN_K, 0};
static const uint32_t few_k[] = {1, 10, 40, 0};
static const uint32_t small_k[] = {3, 10, 0};
/* For range ops: each side of where a sort widens, and of where a radix select is needed. */
static const uint32_t range_k[] = {1, 30, 512, 513, MAX_KNN_K + 1, 5000, 0};
static const uint32_t two_k[] = {7, 1100, 0};

static struct device *device;
static uint64_t seed;
static bool is_brief;

static struct {
    struct CMUnitTest tests[MAX_CASES];
    struct test_case given[MAX_CASES];
    char names[MAX_CASES][80];
    size_t count;
} cases;

static void run_case(void **state)
{
    struct error error;
    if (!test_case_run(device, *state, &error))
        fail_msg("%s", error.message);
}

/* Most of the time goes to compiling each shape, so a brief run keeps to a few. Most of the rest
 * goes to the scans of range ops, so those get few of the inputs that k-NN does. */
static bool is_basic(struct test_case test)
{
    bool is_plain = test.metric == METRIC_EUCLIDEAN && !test.periodic;
    bool is_rotated = test.dimensions == 7 && test.type == SCALAR_F32;
    bool is_slow = test.ops == range_ops() && test.sample > SAMPLE_DUPLICATES;
    if (test.ops == BUILD)
        return test.dimensions == 3 && test.type == SCALAR_F32 && test.sample <= SAMPLE_LATTICE;
    if (test.flat && test.ops != CONVERT)
        return test.backend != BACKEND_PORTABLE && test.dimensions == FLAT_DIMENSIONS &&
               test.type == SCALAR_F32 && test.metric == METRIC_EUCLIDEAN && !is_slow;
    return test.backend != BACKEND_PORTABLE && !is_slow &&
           (test.ops == MATCH || test.ops == CONVERT ||
            (is_plain && (test.dimensions == 3 || is_rotated)));
}

static void add(struct test_case test, const char *purpose)
{
    if (is_brief && !is_basic(test))
        return;
    size_t i = cases.count++;
    if (i == MAX_CASES)
        abort();
    /* Any input has its right answer, but an unlucky one could exceed a limit on the work. */
    bool limited = test.tile_limit > 0 || test.pass_limit > 0 || test.step_limit > 0;
    test.seed = limited ? test.seed + test.type : seed + i;
    cases.given[i] = test;
    cases.tests[i] = (struct CMUnitTest){
        .name = cases.names[i], .test_func = run_case, .initial_state = &cases.given[i]};
    if (test.ops == MATCH) {
        snprintf(cases.names[i], sizeof cases.names[i], "%s/i64/%u%s/%" PRIu64 "/%u/matches/%u%s",
                 backend_tuning(test.backend)->name, test.dimensions, test.multivalued ? "m" : "",
                 test.values, test.rows, test.highest, purpose);
        return;
    }
    snprintf(cases.names[i], sizeof cases.names[i], "%s/%s/%u%s%s%s%s%s/%s/%u%s%s",
             backend_tuning(test.backend)->name, scalar_name(test.type), test.dimensions,
             test.rotated ? "r"
             : test.flat  ? "f"
                          : "",
             test.quantised ? "h" : "", test.periodic ? "p" : "",
             test.metric != METRIC_EUCLIDEAN ? "-" : "",
             test.metric != METRIC_EUCLIDEAN ? metric_name(test.metric) : "",
             sample_name(test.sample), test.rows,
             test.ops == HISTOGRAM ? "/histograms"
             : test.ops == BUILD   ? "/builds"
             : test.ops == CONVERT ? "/conversions"
             : test.ops != KNN     ? "/ranges"
                                   : "",
             purpose);
}

/* PoCL takes 20 s to compile the subgroup kernels for each shape, and then runs them slowly. */
static bool is_emulated(struct test_case test)
{
    return test.backend == BACKEND_PORTABLE && !device->info.gpu;
}

/* Dimensions on each side of where the kernels change shape. All trees but the widest have three
 * levels, and none has a full last tile or node. */
static void add_inputs(struct test_case test)
{
    static const struct {
        uint32_t dimensions;
        bool rotated, quantised;
    } shapes[] = {
        {1, false, true},
        {2, false, false},
        {3, false, true},
        {7, true, true},
        {32, true, false},
        {65, false, true},
        {MAX_MARGIN_DIMENSIONS, true, true},
    };
    for (size_t i = 0; i < COUNT(shapes); i++) {
        test.dimensions = shapes[i].dimensions;
        if (is_emulated(test) && test.dimensions > (test.type == SCALAR_F32 ? 65 : 7))
            continue;
        test.rotated = shapes[i].rotated;
        test.quantised = shapes[i].quantised && test.backend != BACKEND_VECTOR;
        test.rows = test.dimensions == MAX_MARGIN_DIMENSIONS ? 1100 : 35001;
        test.queries = is_emulated(test) ? 1 : test.dimensions < 32 ? 5 : 2;
        test.ks = every_k;
        for (test.sample = 0; test.sample < TREE_SAMPLES; test.sample++) {
            test.must_flush = test.sample == SAMPLE_NOISE;
            add(test, "");
        }
    }
}

/* Where the margins of the float16 filter and of rotated boxes are weakest: many queries, with
 * points right on their bounds, from near and far. Each dimension ends the matrix steps in its own
 * way. */
static void add_margins(struct test_case test)
{
    static const uint32_t dimensions[] = {7, 6, 14, 15, 23, 134, 135};
    static const enum sample samples[] = {SAMPLE_LATTICE, SAMPLE_OFFSET, SAMPLE_OUTLIERS,
                                          SAMPLE_COLUMNS, SAMPLE_SHEET,  SAMPLE_SHELL};
    static const double displacements[] = {30, 3000, 1e6};
    test.quantised = test.backend != BACKEND_VECTOR;
    test.rows = 9001;
    test.ks = small_k;
    /* A CPU takes seconds to compile each dimension. */
    for (size_t d = 0; d < (test.backend == BACKEND_PTX ? COUNT(dimensions) : 1); d++) {
        test.dimensions = dimensions[d];
        test.queries = device->info.gpu ? 2100 / test.dimensions : 25;
        test.rotated = d % 2 == 0;
        test.displacement = 0;
        for (size_t i = 0; i < COUNT(samples); i++) {
            test.sample = samples[i];
            test.must_flush = test.sample != SAMPLE_SHELL; /* whose boxes may all tie */
            add(test, "/margin");
        }
        test.sample = SAMPLE_LATTICE;
        for (size_t i = 0; i < COUNT(displacements); i++) {
            test.displacement = displacements[i];
            add(test, i == 0 ? "/margin/outside" : i == 1 ? "/margin/far" : "/margin/farthest");
        }
    }
}

/* Buffers of many jobs, saved states in every node, and rounds with room for one query, a few or
 * all. */
static void add_rounds(struct test_case test)
{
    if (is_emulated(test) && test.type == SCALAR_F64)
        return;
    test.dimensions = 65;
    test.quantised = test.backend != BACKEND_VECTOR;
    test.rows = 70001;
    test.queries = is_emulated(test) ? 12 : 23;
    test.ks = small_k;
    test.must_flush = true;
    test.pass_limit = 900; /* of 8,751 */
    add(test, "/rounds");
    test.queries = 3;
    test.budget = 1500;
    add(test, "/rounds/late");
    test.budget = 0;
    test.pairs = 100;
    add(test, "/rounds/cramped");
    test.pairs = 1;
    add(test, "/rounds/single");
}

static void add_awkward_sizes(struct test_case test)
{
    static const uint32_t sizes[] = {0, 1, 2, 31, 32, 33, 1023, 1024, 1025, 2049, 32768, 32769};
    test.dimensions = 3;
    test.queries = 3;
    test.ks = every_k;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        test.rows = sizes[i];
        test.sample = i % 2 == 0 ? SAMPLE_NOISE : SAMPLE_LATTICE;
        add(test, "/size");
    }
}

/* Right answers alone would not show a walk that reads the whole tree, of 6,250 tiles. */
static void add_pruning(struct test_case test)
{
    test.dimensions = 2;
    test.rows = 200000;
    test.queries = 30;
    test.ks = small_k;
    test.tile_limit = 64;
    test.leaf_limit = 16;
    for (test.sample = SAMPLE_NOISE; test.sample <= SAMPLE_OFFSET; test.sample++)
        add(test, "/pruning");

    test.dimensions = 7;
    test.rotated = true;
    test.quantised = test.backend != BACKEND_VECTOR;
    test.sample = SAMPLE_SHEET;
    test.pass_limit = 200;
    add(test, "/pruning");
    test.rotated = false;
    test.pass_limit = 0;

    /* So far away that only float64's later bits tell the boxes apart. */
    test.dimensions = 1;
    test.sample = SAMPLE_NOISE;
    test.displacement = 1e6;
    test.tile_limit = 100;
    if (test.type == SCALAR_F64)
        add(test, "/far");
}

/* Where rotated boxes alone would lose their sign, or read thousands of tiles. */
static void add_rotated_extremes(struct test_case test)
{
    test.dimensions = 7;
    test.rotated = true;
    test.quantised = test.backend != BACKEND_VECTOR;
    test.ks = small_k;
    test.sample = SAMPLE_BRINK;
    test.rows = 1;
    test.queries = 1000;
    add(test, "/zero");

    test.rows = 800000; /* 5,000 tiles at each place */
    test.queries = 2;
    test.sample = SAMPLE_DUPLICATES;
    test.displacement = 0.1;
    test.tile_limit = 1800;
    add(test, "/plain-boxes");

    test.rows = 200000;
    test.sample = SAMPLE_SHEET;
    test.displacement = -9999;
    test.sideways = true;
    test.tile_limit = 400;
    test.leaf_limit = 30;
    add(test, "/plain-boxes");
}

static void add_extremes(struct test_case test)
{
    /* Several queries for every work-item that routes them. */
    test.dimensions = 2;
    test.rows = 2100;
    test.queries = device->info.gpu ? 70001 : 3001;
    test.ks = small_k;
    add(test, "/many");

    /* Five levels, and more leaves than routing has bins. */
    test.dimensions = 1;
    test.rows = (1 << 25) + 33;
    test.queries = 1;
    test.quantised = test.backend == BACKEND_PTX;
    test.ks = few_k;
    test.tile_limit = 64;
    if (test.type == SCALAR_F32)
        add(test, "/deep");
}

/* Each norm, periodic or not, by k-NN and by the range ops. Cosine and the sphere use the Euclidean
 * kernels, as those of their stored dimensions. */
static void add_metrics(struct test_case test)
{
    static const struct test_case shapes[] = {
        {.dimensions = 3, .periodic = true},
        {.dimensions = 3, .metric = METRIC_MANHATTAN},
        {.dimensions = 3, .metric = METRIC_CHEBYSHEV},
        {.dimensions = 3, .metric = METRIC_MANHATTAN, .periodic = true},
        {.dimensions = 3, .metric = METRIC_CHEBYSHEV, .periodic = true},
        {.dimensions = 7, .metric = METRIC_COSINE, .rotated = true, .quantised = true},
        {.dimensions = 2, .metric = METRIC_SPHERE},
        {.dimensions = 70, .metric = METRIC_MANHATTAN, .periodic = true},
    };
    for (size_t i = 0; i < COUNT(shapes); i++) {
        struct test_case shape = shapes[i];
        bool is_sampled = i == (test.type == SCALAR_F32 ? 0 : 3) || shape.metric >= METRIC_COSINE;
        if ((shape.metric == METRIC_SPHERE && test.type == SCALAR_F32) ||
            (is_emulated(test) && !is_sampled) || (shape.dimensions > 7 && !device->info.gpu))
            continue;
        shape.backend = test.backend;
        shape.ops = KNN;
        shape.type = test.type;
        shape.quantised &= test.backend != BACKEND_VECTOR;
        shape.rows = 35001;
        shape.queries = is_emulated(test) ? 1 : 3;
        for (shape.sample = 0; shape.sample <= SAMPLE_SCALES; shape.sample++) {
            shape.ops = KNN;
            shape.ks = few_k;
            add(shape, "");
            shape.ops = range_ops();
            shape.ks = two_k;
            if (!is_emulated(test) || shape.sample <= SAMPLE_LATTICE)
                add(shape, "");
        }
    }
}

static void add_ranges(struct test_case test)
{
    static const uint32_t dimensions[] = {3, 7, 65}, sizes[] = {0, 1, 33, 1024, 1025, 32769};
    test.ops = range_ops();
    test.queries = is_emulated(test) ? 1 : 2;
    test.ks = is_emulated(test) ? two_k : range_k;
    for (size_t i = 0; i < COUNT(dimensions) - is_emulated(test); i++) {
        test.dimensions = dimensions[i];
        test.rows =
            test.dimensions <= 7 || device->info.gpu ? 35001 : 7001; /* scans take longest */
        test.rotated = test.dimensions == 7;
        test.quantised = test.dimensions > 3 && test.backend != BACKEND_VECTOR;
        for (test.sample = 0; test.sample < TREE_SAMPLES; test.sample++) {
            test.must_flush = test.sample == SAMPLE_NOISE;
            add(test, "");
        }
    }
    test.dimensions = 3;
    test.rotated = test.quantised = test.must_flush = false;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        test.rows = sizes[i];
        test.sample = i % 2 == 0 ? SAMPLE_NOISE : SAMPLE_LATTICE;
        add(test, "/size");
    }
}

/* The flush of ranges: where the float16 margin is weakest, with points right on the radius; and in
 * rounds with room for a few pairs, or one. */
static void add_range_flushes(struct test_case test)
{
    static const enum sample samples[] = {SAMPLE_LATTICE, SAMPLE_OFFSET, SAMPLE_OUTLIERS,
                                          SAMPLE_COLUMNS, SAMPLE_SHEET,  SAMPLE_SHELL};
    test.ops = OP_BIT(OP_RANGE_COUNT) | OP_BIT(OP_RANGE_LIST);
    test.dimensions = 7;
    test.rotated = true;
    test.quantised = test.backend != BACKEND_VECTOR;
    test.rows = 9001;
    test.queries = is_emulated(test) ? 2 : 40;
    test.ks = small_k;
    for (size_t i = 0; i < COUNT(samples); i++) {
        test.sample = samples[i];
        test.displacement = i == 0 ? 3000 : 0;
        add(test, "/margin");
    }
    test.sample = SAMPLE_NOISE;
    test.rows = 70001;
    test.queries = 2;
    test.must_flush = true;
    for (test.pairs = 1; test.pairs <= 100; test.pairs *= 100)
        add(test, test.pairs == 1 ? "/rounds/single" : "/rounds/cramped");
}

/* A count must take whole boxes, and a selection stay near its query, in a tree of 6,250 tiles. */
static void add_long_ranges(struct test_case test)
{
    static const uint32_t ks[] = {10, 2000, MAX_K, 0};
    test.ops = range_ops();
    test.dimensions = 2;
    test.rows = 200000;
    test.queries = 1;
    test.ks = is_emulated(test) ? two_k : ks;
    test.tile_limit = 400;
    add(test, "/pruning");
    test.sample = SAMPLE_DUPLICATES;
    test.ks = two_k + 1;
    test.seed = 4; /* with a quarter of seeds, a selection starts beside its ties, and reads all */
    add(test, "/ties");
    test.seed = 0;

    /* A short last subtree, in which no selection can start. */
    test.sample = SAMPLE_NOISE;
    test.rows = (1 << 18) + 100;
    test.displacement = 1;
    add(test, "/corner");
    test.displacement = 0;
    test.tile_limit = 0;

    /* Five levels; and each work-group's own bins overflow. */
    test.dimensions = 1;
    test.rows = (1 << 25) + 33;
    test.sample = SAMPLE_NOISE;
    test.ks = two_k + 1;
    test.repeats = 130 * (test.backend == BACKEND_VECTOR ? 512 : 4096); /* pair_count.c's groups */
    if (test.type == SCALAR_F32 && !is_emulated(test))
        add(test, "/deep");
}

/* Adds the case for k-NN, and for the range ops. */
static void add_both(struct test_case test, const char *purpose)
{
    test.ks = few_k;
    add(test, purpose);
    test.ops = range_ops();
    test.ks = two_k;
    add(test, purpose);
}

/* With chunks of one or two leaves, most queries are near an edge, and many samples tie across it.
 * Each shape is one for which other cases have compiled most kernels. */
static void add_chunks(struct test_case test)
{
    static const struct test_case shapes[] = {
        {.dimensions = 3, .chunk_leaves = 1, .shares = 1, .cache_entries = 2},
        {.dimensions = 7,
         .rotated = true,
         .quantised = true,
         .chunk_leaves = 2,
         .shares = 3,
         .cache_entries = 2},
        {.dimensions = 3, .periodic = true, .chunk_leaves = 8, .shares = 2, .cache_entries = 3},
        {.dimensions = 3,
         .metric = METRIC_CHEBYSHEV,
         .chunk_leaves = 4,
         .shares = 2,
         .cache_entries = 2},
        {.dimensions = 65, .quantised = true, .chunk_leaves = 16, .shares = 1, .cache_entries = 3},
    };
    for (size_t i = 0; i < (is_emulated(test) ? 2 : COUNT(shapes)); i++) {
        struct test_case shape = shapes[i];
        shape.backend = test.backend;
        shape.ops = KNN;
        shape.type = test.type;
        shape.quantised &= test.backend != BACKEND_VECTOR;
        shape.rows = is_emulated(test) ? 9001 : 35001;
        shape.queries = is_emulated(test) ? 1 : 3;
        for (shape.sample = 0; shape.sample < (i < 2 ? TREE_SAMPLES : SAMPLE_SCALES);
             shape.sample++) {
            if (!is_emulated(test) || shape.sample <= SAMPLE_LATTICE)
                add_both(shape, "/chunks");
        }
    }
}

static void add_chunk_extremes(struct test_case test)
{
    /* A last chunk of one point, one tile, and one point short; then chunks of three levels. */
    static const uint32_t sizes[][2] = {{2049, 2}, {4128, 2}, {8191, 2}, {8192, 2}, {165000, 64}};
    test.dimensions = 3;
    test.shares = test.cache_entries = 2;
    test.queries = 3;
    test.ks = every_k;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        test.rows = sizes[i][0];
        test.chunk_leaves = sizes[i][1];
        test.sample = i % 2 == 0 ? SAMPLE_LATTICE : SAMPLE_NOISE;
        add(test, "/chunks/size");
        add_both(test, "/chunks/edge");
    }

    /* Many queries for each chunk. */
    test.rows = 9001;
    test.chunk_leaves = 2;
    test.queries = 100;
    test.slice = 1 << 18;
    add_both(test, "/chunks/slices");
    test.slice = 0;

    /* Six queries, of which each needs only a few of 196 chunks, even among duplicates. */
    test.dimensions = 2;
    test.rows = 200000;
    test.chunk_leaves = test.queries = 1;
    test.ks = small_k;
    test.step_limit = 36;
    for (test.sample = SAMPLE_NOISE; test.sample <= SAMPLE_OFFSET; test.sample++)
        add(test, "/chunks/pruning");
    test.sample = SAMPLE_NOISE;
    test.ops = range_ops();
    test.ks = two_k;
    test.chunk_leaves = 2;
    test.step_limit = 120; /* in several passes over 98 */
    add(test, "/chunks/pruning");
}

/* Time slices so short that every query stops at each node, and so long that only some do. The
 * shell's points are all equally far, and the lattice's boxes tie. */
static void add_slices(struct test_case test)
{
    static const enum sample samples[] = {SAMPLE_SHELL, SAMPLE_LATTICE, SAMPLE_NOISE,
                                          SAMPLE_DUPLICATES};
    static const uint32_t bins[] = {10, 65000, 0};
    test.rows = 35001;
    test.queries = 1;
    for (size_t i = 0; i < (is_emulated(test) ? 2 : 2 * COUNT(samples)); i++) {
        test.sample = samples[i % COUNT(samples)];
        test.rotated = i % 3 == 1;
        test.quantised = test.rotated && test.backend != BACKEND_VECTOR;
        test.dimensions = test.rotated ? 7 : 3;
        test.slice = is_emulated(test) ? 30000 : i < COUNT(samples) ? 10000 : 100000;
        add_both(test, i < COUNT(samples) ? "/slices/short" : "/slices");
    }
    test.ops = HISTOGRAM;
    test.rotated = test.quantised = false;
    test.dimensions = 3;
    test.ks = bins;
    test.slice = 50000;
    add(test, "/slices");
}

/* ---- Flat indexes ---- */

/* Every input, with points right on the bounds. A CPU takes seconds to compile each shape. */
static void add_flat_inputs(struct test_case test)
{
    static const uint32_t dimensions[] = {FLAT_DIMENSIONS, 1, 32, 33, 128, 515, MAX_DIMENSIONS};
    static const double displacements[] = {30, 1e6, 1e14};
    for (size_t i = 0; i < (device->info.gpu ? COUNT(dimensions) : 1); i++) {
        test.dimensions = dimensions[i];
        test.rows = test.dimensions > 128 ? 1301 : is_emulated(test) ? 3001 : 7001;
        test.queries = device->info.gpu && i == 0 ? 25 : 2;
        test.displacement = 0;
        for (test.sample = 0; test.sample < SAMPLES; test.sample++)
            add_both(test, "");
        test.sample = SAMPLE_LATTICE;
        for (size_t j = 0; j < COUNT(displacements); j++) {
            test.displacement = displacements[j];
            add_both(test, j == 0 ? "/outside" : j == 1 ? "/far" : "/farthest");
        }
    }
}

/* Right answers alone would not show a filter that passes everything. */
static void add_flat_pruning(struct test_case test)
{
    static const enum sample samples[] = {SAMPLE_NOISE, SAMPLE_LATTICE, SAMPLE_OUTLIERS,
                                          SAMPLE_OFFSET};
    test.rows = 30001;
    test.queries = 3;
    test.ks = small_k;
    test.pass_limit = 150;
    /* Under dot, the chain's own rounding hides the gaps of points with such an offset. */
    for (size_t i = 0; i < COUNT(samples) - (test.metric == METRIC_DOT); i++) {
        test.sample = samples[i];
        test.ops = KNN | OP_BIT(OP_RANGE_COUNT) | OP_BIT(OP_RANGE_LIST);
        add(test, "/pruning");
    }
    test.sample = SAMPLE_LENGTHS;
    if (test.metric == METRIC_DOT)
        add(test, "/pruning");
}

static void add_flat_extremes(struct test_case test)
{
    static const uint32_t sizes[] = {0, 1, 2, PANEL - 1, PANEL, PANEL + 1}, long_ks[] = {MAX_K, 0};
    static const uint32_t bins[] = {10, 65000, 0};
    test.queries = 2;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        test.rows = sizes[i];
        test.sample = i % 2 == 0 ? SAMPLE_NOISE : SAMPLE_LATTICE;
        add_both(test, "/size");
    }

    /* Lists that overflow: once, and until the filter is given up. */
    test.rows = 40001;
    test.pairs = 1;
    test.queries = 1;
    test.sample = SAMPLE_CLUMPS;
    add_both(test, "/cramped");
    test.pairs = 8000;
    test.sample = SAMPLE_NOISE;
    test.ks = every_k;
    add(test, "/retries");
    test.pairs = 0;

    test.rows = 5001;
    test.slice = 1 << 18;
    add_both(test, "/slices");
    test.slice = 0;
    test.chunk_leaves = 1;
    test.shares = test.cache_entries = 2;
    test.sample = SAMPLE_DUPLICATES;
    add_both(test, "/chunks");
    test.sample = SAMPLE_SCALES;
    add_both(test, "/chunks");
    test.ops = HISTOGRAM;
    test.ks = bins;
    test.most_columns = 3;
    add(test, "/chunks");
    test.chunk_leaves = 0;
    add(test, "");
    if (is_emulated(test))
        return;

    /* Several groups of queries, and several blocks in each. */
    test.ops = KNN;
    test.ks = small_k;
    test.rows = 2100;
    test.sample = SAMPLE_NOISE;
    test.queries = device->info.gpu ? 1500 : 50;
    add(test, "/many");
    test.ops = OP_BIT(OP_KNN_SELECT);
    test.ks = long_ks;
    test.rows = 70001;
    test.queries = 1;
    add(test, "/long");
}

static void add_flat(struct test_case test)
{
    test.flat = true;
    test.dimensions = FLAT_DIMENSIONS;
    for (int is_dot = 0; is_dot < 2; is_dot++) {
        test.metric = is_dot ? METRIC_DOT : METRIC_EUCLIDEAN;
        if (is_emulated(test) && is_dot != (test.type == SCALAR_F64))
            continue;
        add_flat_inputs(test);
        add_flat_pruning(test);
        if (is_dot == (test.type == SCALAR_F64))
            add_flat_extremes(test);
    }
    test.dimensions = 5;
    test.metric = test.type == SCALAR_F64 ? METRIC_DOT : METRIC_EUCLIDEAN;
    test.sample = SAMPLE_LATTICE;
    test.rows = 600;
    test.queries = 1;
    test.ks = small_k;
    test.ops = KNN | OP_BIT(OP_RANGE_COUNT) | OP_BIT(OP_RANGE_LIST) | OP_BIT(OP_PAIR_COUNT);
    add(test, "/miniature");
}

/* ---- Other ops ---- */

/* One program serves every dimension and tree. A strip spans four tiles. */
static void add_histograms(struct test_case test)
{
    static const uint32_t few[] = {1, 10, 62, 0}, some[] = {700, 0}, many[] = {1500, 65000, 0};
    static const uint32_t sizes[] = {0, 1, 3, 4, 5, 32, 33, 127, 128, 129, 1025, 600001};
    test.ops = HISTOGRAM;
    test.dimensions = 3;
    test.rows = 35001;
    for (test.sample = 0; test.sample < TREE_SAMPLES; test.sample++) {
        test.ks = few;
        add(test, "");
        test.ks = many;
        add(test, "/spilled");
    }
    test.periodic = true;
    for (test.sample = 0; test.sample <= SAMPLE_SCALES; test.sample++) {
        test.ks = test.sample % 2 == 0 ? many : few;
        add(test, "");
    }
    test.periodic = false;
    test.ks = few;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        test.rows = sizes[i];
        test.sample = i % 2 == 0 ? SAMPLE_NOISE : SAMPLE_LATTICE;
        add(test, "/size");
    }

    /* More strips than the portable backend's work-groups have at first. */
    test.ks = many;
    test.rows = 2200001;
    test.dimensions = 1;
    test.sample = SAMPLE_NOISE;
    if (test.backend == BACKEND_PORTABLE && test.type == SCALAR_F32)
        add(test, "/spilled");

    test.dimensions = 3;
    test.sample = SAMPLE_LATTICE;
    test.rows = 9001;
    test.chunk_leaves = test.cache_entries = 2;
    for (test.shares = 1; test.shares <= 3; test.shares += 2)
        add(test, test.shares == 1 ? "/chunks/streamed" : "/chunks/split");
    test.periodic = true;
    test.shares = 1;
    add(test, "/chunks/streamed");

    /* More columns than local memory has bins for at once. */
    test.chunk_leaves = 0;
    test.dimensions = 65;
    test.rows = 2100;
    test.ks = some;
    if (!is_emulated(test) || test.type == SCALAR_F32)
        add(test, "/wide");
}

/* Each side of where a counter widens and a selection takes another pass; of a posting block's end;
 * and of a work-group's worth of items. */
static void add_matches(struct test_case test)
{
    static const uint32_t ks[] = {1, 100, 513, 0}, long_ks[] = {MAX_K, 0};
    static const uint32_t scores[] = {1, 2, 17, 255, 256, 257, 65535, 65536, 65537, (1 << 24) + 1};
    static const uint32_t sizes[] = {
        0, 1, 3, 5, POSTING_BLOCK / 2 + 1, POSTING_BLOCK, POSTING_BLOCK + 1};
    test.ops = MATCH;
    test.dimensions = 7;
    test.values = 10;
    test.rows = 2 * POSTING_BLOCK + 1001;
    test.queries = 3;
    test.ks = ks;
    for (size_t i = 0; i < 2 * COUNT(scores); i++) {
        test.highest = scores[i / 2];
        test.multivalued = i % 2;
        add(test, "");
    }
    for (size_t i = 0; i < COUNT(sizes); i++) {
        test.rows = sizes[i];
        test.highest = scores[2 + i];
        test.multivalued = i % 2;
        add(test, "/size");
    }

    test.rows = 3 * POSTING_BLOCK + 7;
    test.slice = 9 * POSTING_BLOCK;
    for (size_t i = 0; i < COUNT(scores); i += 3) {
        test.highest = scores[i];
        add(test, "/slices");
    }
    test.slice = 0;
    test.highest = 40;
    test.values = 0;
    add(test, "/extremes");
    test.values = 1;
    add(test, "/ties");
    test.values = 300;
    test.ks = long_ks;
    add(test, "/long");

    test.ks = small_k;
    test.rows = 300;
    test.dimensions = MAX_DIMENSIONS;
    test.highest = 3000;
    add(test, "/wide");
    test.dimensions = 2;
    test.highest = UINT32_MAX;
    test.queries = 2;
    add(test, "/heaviest");
    test.highest = 9;
    test.queries = 1100;
    add(test, "/many");
    test.queries = 2;
    test.highest = 300;
    test.multivalued = true;
    add(test, "/miniature");
}

/* Rows that move, and keys that are gathered; odd and even numbers of levels; and each side of
 * where a tile, a leaf, a segment and a node end. A CPU runs the portable kernels. */
static void add_builds(struct test_case test)
{
    static const struct {
        uint32_t dimensions;
        bool rotated;
    } shapes[] = {{3, false}, {7, true},  {1, false},
                  {9, false}, {65, true}, {MAX_DIMENSIONS, false}};
    static const uint32_t sizes[] = {1,        TILE,          TILE + 1, LEAF,
                                     LEAF + 1, 2 * LEAF + 65, 4 * LEAF, 32 * LEAF + 1};
    if (test.backend == BACKEND_VECTOR || !device_matches_host(&device->info))
        return;
    test.ops = BUILD;
    for (size_t i = 0; i < (is_emulated(test) ? 2 : COUNT(shapes)); i++) {
        test.dimensions = shapes[i].dimensions;
        test.rotated = shapes[i].rotated;
        test.rows = is_emulated(test) || test.dimensions > 9 ? 5003 : 150001;
        for (test.sample = 0; test.sample < TREE_SAMPLES; test.sample++)
            add(test, "");
        test.sample = SAMPLE_LATTICE;
        test.slice = 64 << 10;
        test.periodic = !test.rotated;
        add(test, "/slices");
        test.slice = test.periodic = 0;
        for (size_t j = 0; j < COUNT(sizes) && i < 2; j++) {
            test.rows = sizes[j];
            add(test, "/size");
        }
        test.rows = 2 * LEAF + 65;
        if (i == (test.type == SCALAR_F64))
            add(test, "/miniature");
    }
    test.rows = 2100 * LEAF + 7;
    test.dimensions = 3;
    test.rotated = false;
    if (!is_emulated(test))
        add(test, "/deep");
}

/* One program serves every backend. */
static void add_conversions(struct test_case test)
{
    static const uint32_t ks[] = {1, 10, 100, 0};
    if (test.backend != BACKEND_VECTOR || !device_matches_host(&device->info))
        return;
    test.ops = CONVERT;
    test.ks = ks;
    test.rows = 3001;
    test.queries = 2000;
    for (test.metric = 0; test.metric < METRICS; test.metric++) {
        test.dimensions = test.metric == METRIC_SPHERE ? 2 : 5;
        test.periodic = test.metric == METRIC_MANHATTAN;
        test.flat = test.metric == METRIC_DOT;
        test.sample = test.metric == METRIC_SPHERE ? SAMPLE_NOISE : SAMPLE_SCALES;
        if (test.metric != METRIC_SPHERE || test.type == SCALAR_F64)
            add(test, "");
    }
    test.metric = test.type == SCALAR_F64 ? METRIC_SPHERE : METRIC_COSINE;
    test.dimensions = 2;
    test.periodic = test.flat = false;
    test.sample = SAMPLE_NOISE;
    test.rows = 300;
    test.queries = 70;
    add(test, "/miniature");
}

/* Small enough for oclgrind, which runs only the cases of this name. */
static void add_miniature(struct test_case test)
{
    static const uint32_t ks[] = {3, 10, 33, 129, 0}, bins[] = {5, 4100, 0};
    test.dimensions = test.type == SCALAR_F32 ? 2 : 7;
    test.rotated = test.type == SCALAR_F64;
    test.quantised = test.rotated && test.backend != BACKEND_VECTOR;
    test.sample = SAMPLE_LATTICE;
    test.rows = 2100;
    test.queries = 1;
    test.ks = ks;
    add(test, "/miniature");
    test.ops = range_ops();
    test.ks = two_k + 1;
    test.rows = 1200;
    if (test.type == SCALAR_F32)
        add(test, "/miniature");
    test.ops = HISTOGRAM;
    test.ks = bins;
    if (test.type == SCALAR_F32)
        add(test, "/miniature");
    test.ops = KNN;
    test.ks = small_k;
    test.chunk_leaves = 1;
    test.shares = test.cache_entries = 2;
    add(test, "/chunks/miniature");
}

int main(int argc, char **argv)
{
    const char *choice = getenv("KNND_TEST_DEVICE");
    const char *given_seed = getenv("KNND_TEST_SEED");
    is_brief = getenv("KNND_TEST_BRIEF") != NULL;
    seed = given_seed != NULL ? strtoull(given_seed, NULL, 10) : clock_now() % 1000000000;

    struct error error;
    device = device_open(choice != NULL ? choice : "auto", &error);
    if (device == NULL) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    printf("%s, KNND_TEST_SEED=%" PRIu64 "\n", device->info.name, seed);

    for (enum backend backend = 0; backend < BACKENDS; backend++) {
        enum scalar widest = device->info.has_f64 ? SCALAR_F64 : SCALAR_F32;
        for (enum scalar type = 0; type <= widest && backend_runs_on(backend, &device->info);
             type++) {
            struct test_case test = {.backend = backend, .ops = KNN, .type = type};
            add_inputs(test);
            add_margins(test);
            add_rounds(test);
            add_awkward_sizes(test);
            add_pruning(test);
            add_rotated_extremes(test);
            add_extremes(test);
            add_metrics(test);
            add_ranges(test);
            add_range_flushes(test);
            add_long_ranges(test);
            add_chunks(test);
            if (!is_emulated(test))
                add_chunk_extremes(test);
            add_slices(test);
            add_flat(test);
            add_histograms(test);
            add_builds(test);
            add_conversions(test);
            add_miniature(test);
        }
        if (backend_runs_on(backend, &device->info))
            add_matches((struct test_case){.backend = backend});
    }

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failures = _cmocka_run_group_tests("kernels", cases.tests, cases.count, NULL, NULL);
    device_close(device);
    return failures > 0;
}
