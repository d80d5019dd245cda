/* The kernel fixture: walk x type x dimension x input x k, bit for bit against a plain scan.
 *
 *     test-kernels [PATTERN]     runs the cases whose names match, such as 'ptx/f64/?/noise'
 *
 * After the dimension, "r" is a rotated tree, "h" the float16 filter, "p" a periodic box and "m"
 * several keywords to a column. Any metric but the Euclidean follows.
 * KNND_TEST_DEVICE chooses the device, KNND_TEST_SEED repeats a run, and KNND_TEST_BRIEF cuts it
 * short. */
#include "tests/testing.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "daemon/engine/batch.h"
#include "daemon/engine/selftest/test_case.h"

#define MAX_CASES 4096

/* Each side of every depth that a walk is built for. */
static const uint32_t every_k[] = {1, 2, 10, 31, 32, 33, 128, 129, 1000, MAX_KNN_K, 0};
static const uint32_t few_k[] = {1, 10, 40, 0};
static const uint32_t small_k[] = {3, 10, 0};
/* For tours: each side of where a sort widens, and of where a threshold is needed. */
static const uint32_t tour_k[] = {1, 30, 512, 513, MAX_KNN_K + 1, 5000, 0};
static const uint32_t two_k[] = {7, 1100, 0};

static struct device *device;
static uint64_t seed;
static bool is_brief;

static struct {
    struct CMUnitTest tests[MAX_CASES];
    struct test_case trials[MAX_CASES];
    char names[MAX_CASES][80];
    size_t count;
} cases;

static void run_case(void **state)
{
    struct error error;
    if (!test_case_run(device, *state, &error))
        fail_msg("%s", error.message);
}

/* Most of the time goes to compiling each shape, so a brief run keeps to a few. */
static bool is_basic(struct test_case trial)
{
    bool is_flat = trial.metric == METRIC_EUCLIDEAN && !trial.periodic;
    bool is_rotated = trial.dimensions == 7 && trial.type == SCALAR_F32;
    return trial.walk != BACKEND_PORTABLE &&
           (trial.matched || (is_flat && (trial.dimensions == 3 || is_rotated)));
}

static void add(struct test_case trial, const char *purpose)
{
    if (is_brief && !is_basic(trial))
        return;
    size_t i = cases.count++;
    if (i == MAX_CASES)
        abort();
    /* Any input has its right answer, but an unlucky one could exceed a limit on the work. */
    bool limited = trial.tile_limit > 0 || trial.octet_limit > 0 || trial.visit_limit > 0;
    trial.seed = limited ? trial.type : seed + i;
    cases.trials[i] = trial;
    cases.tests[i] = (struct CMUnitTest){
        .name = cases.names[i], .test_func = run_case, .initial_state = &cases.trials[i]};
    if (trial.matched) {
        snprintf(cases.names[i], sizeof cases.names[i], "%s/i64/%u%s/%" PRIu64 "/%u/matches/%u%s",
                 backend_tuning(trial.walk)->name, trial.dimensions, trial.multivalued ? "m" : "",
                 trial.values, trial.rows, trial.highest, purpose);
        return;
    }
    snprintf(cases.names[i], sizeof cases.names[i], "%s/%s/%u%s%s%s%s%s/%s/%u%s%s",
             backend_tuning(trial.walk)->name, scalar_name(trial.type), trial.dimensions,
             trial.rotated ? "r" : "", trial.halved ? "h" : "", trial.periodic ? "p" : "",
             trial.metric != METRIC_EUCLIDEAN ? "-" : "",
             trial.metric != METRIC_EUCLIDEAN ? metric_name(trial.metric) : "",
             sample_name(trial.sample), trial.rows,
             trial.charted  ? "/charts"
             : trial.toured ? "/tours"
                            : "",
             purpose);
}

/* PoCL takes 20 s to compile the lanes for each shape, and then runs them slowly. */
static bool is_emulated(struct test_case trial)
{
    return trial.walk == BACKEND_PORTABLE && !device->info.gpu;
}

/* Dimensions on each side of where the kernels change shape. All trees but the widest have three
 * levels, and none has a full last tile or node. */
static void add_inputs(struct test_case trial)
{
    static const struct {
        uint32_t dimensions;
        bool rotated, halved;
    } shapes[] = {
        {1, false, true},
        {2, false, false},
        {3, false, true},
        {7, true, true},
        {32, true, false},
        {65, false, true},
        {MAX_DIMENSIONS, true, true},
    };
    for (size_t i = 0; i < COUNT(shapes); i++) {
        trial.dimensions = shapes[i].dimensions;
        if (is_emulated(trial) && trial.dimensions > (trial.type == SCALAR_F32 ? 65 : 7))
            continue;
        trial.rotated = shapes[i].rotated;
        trial.halved = shapes[i].halved && trial.walk != BACKEND_VECTOR;
        trial.rows = trial.dimensions == MAX_DIMENSIONS ? 1100 : 35001;
        trial.queries = is_emulated(trial) ? 1 : trial.dimensions < 32 ? 5 : 2;
        trial.ks = every_k;
        for (trial.sample = 0; trial.sample < SAMPLES; trial.sample++) {
            trial.must_flush = trial.sample == SAMPLE_NOISE;
            add(trial, "");
        }
    }
}

/* Where the float16 filter's margin and a rotated box's blur are weakest: many queries, with points
 * right on their bounds, from near and far. Each dimension ends the matrix steps in its own way. */
static void add_margins(struct test_case trial)
{
    static const uint32_t dimensions[] = {7, 6, 14, 15, 23, 134, 135};
    static const enum sample samples[] = {SAMPLE_LATTICE, SAMPLE_OFFSET, SAMPLE_OUTLIERS,
                                          SAMPLE_COLUMNS, SAMPLE_SHEET,  SAMPLE_SHELL};
    static const double displacements[] = {30, 3000, 1e6};
    trial.halved = trial.walk != BACKEND_VECTOR;
    trial.rows = 9001;
    trial.ks = small_k;
    /* A CPU takes seconds to compile each dimension. */
    for (size_t d = 0; d < (trial.walk == BACKEND_PTX ? COUNT(dimensions) : 1); d++) {
        trial.dimensions = dimensions[d];
        trial.queries = device->info.gpu ? 2100 / trial.dimensions : 25;
        trial.rotated = d % 2 == 0;
        trial.displacement = 0;
        for (size_t i = 0; i < COUNT(samples); i++) {
            trial.sample = samples[i];
            trial.must_flush = trial.sample != SAMPLE_SHELL; /* whose boxes may all tie */
            add(trial, "/margin");
        }
        trial.sample = SAMPLE_LATTICE;
        for (size_t i = 0; i < COUNT(displacements); i++) {
            trial.displacement = displacements[i];
            add(trial, i == 0 ? "/margin/outside" : i == 1 ? "/margin/far" : "/margin/farthest");
        }
    }
}

/* Buffers of many jobs, bookmarks in every node, and rounds with room for one query, a few or all.
 */
static void add_rounds(struct test_case trial)
{
    if (is_emulated(trial) && trial.type == SCALAR_F64)
        return;
    trial.dimensions = 65;
    trial.halved = trial.walk != BACKEND_VECTOR;
    trial.rows = 70001;
    trial.queries = is_emulated(trial) ? 12 : 23;
    trial.ks = small_k;
    trial.must_flush = true;
    trial.octet_limit = 900; /* of 8,751 */
    add(trial, "/rounds");
    trial.queries = 3;
    trial.budget = 1500;
    add(trial, "/rounds/late");
    trial.budget = 0;
    trial.pairs = 100;
    add(trial, "/rounds/cramped");
    trial.pairs = 1;
    add(trial, "/rounds/single");
}

static void add_awkward_sizes(struct test_case trial)
{
    static const uint32_t sizes[] = {0, 1, 2, 31, 32, 33, 1023, 1024, 1025, 2049, 32768, 32769};
    trial.dimensions = 3;
    trial.queries = 3;
    trial.ks = every_k;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        trial.rows = sizes[i];
        trial.sample = i % 2 == 0 ? SAMPLE_NOISE : SAMPLE_LATTICE;
        add(trial, "/size");
    }
}

/* Right answers alone would not show a walk that reads the whole tree, of 6,250 tiles. */
static void add_pruning(struct test_case trial)
{
    trial.dimensions = 2;
    trial.rows = 200000;
    trial.queries = 30;
    trial.ks = small_k;
    trial.tile_limit = 64;
    trial.leaf_limit = 16;
    for (trial.sample = SAMPLE_NOISE; trial.sample <= SAMPLE_OFFSET; trial.sample++)
        add(trial, "/pruning");

    trial.dimensions = 7;
    trial.rotated = true;
    trial.halved = trial.walk != BACKEND_VECTOR;
    trial.sample = SAMPLE_SHEET;
    trial.octet_limit = 200;
    add(trial, "/pruning");
    trial.rotated = false;
    trial.octet_limit = 0;

    /* So far away that only float64's later bits tell the boxes apart. */
    trial.dimensions = 1;
    trial.sample = SAMPLE_NOISE;
    trial.displacement = 1e6;
    trial.tile_limit = 100;
    if (trial.type == SCALAR_F64)
        add(trial, "/far");
}

/* Where rotated boxes alone would lose their sign, or read thousands of tiles. */
static void add_rotated_extremes(struct test_case trial)
{
    trial.dimensions = 7;
    trial.rotated = true;
    trial.halved = trial.walk != BACKEND_VECTOR;
    trial.ks = small_k;
    trial.sample = SAMPLE_BRINK;
    trial.rows = 1;
    trial.queries = 1000;
    add(trial, "/zero");

    trial.rows = 800000; /* 5,000 tiles at each place */
    trial.queries = 2;
    trial.sample = SAMPLE_DUPLICATES;
    trial.displacement = 0.1;
    trial.tile_limit = 1800;
    add(trial, "/wary");

    trial.rows = 200000;
    trial.sample = SAMPLE_SHEET;
    trial.displacement = -9999;
    trial.sideways = true;
    trial.tile_limit = 400;
    trial.leaf_limit = 30;
    add(trial, "/wary");
}

static void add_extremes(struct test_case trial)
{
    /* Several queries for every work-item that routes them. */
    trial.dimensions = 2;
    trial.rows = 2100;
    trial.queries = device->info.gpu ? 70001 : 3001;
    trial.ks = small_k;
    add(trial, "/crowd");

    /* Five levels, and more leaves than routing has bins. */
    trial.dimensions = 1;
    trial.rows = (1 << 25) + 33;
    trial.queries = 1;
    trial.halved = trial.walk == BACKEND_PTX;
    trial.ks = few_k;
    trial.tile_limit = 64;
    if (trial.type == SCALAR_F32)
        add(trial, "/deep");
}

/* Each norm, periodic or not, by the walk and by tours. Cosine and the sphere use the Euclidean
 * kernels, as those of their stored dimensions. */
static void add_metrics(struct test_case trial)
{
    static const struct test_case shapes[] = {
        {.dimensions = 3, .periodic = true},
        {.dimensions = 3, .metric = METRIC_MANHATTAN},
        {.dimensions = 3, .metric = METRIC_CHEBYSHEV},
        {.dimensions = 2, .metric = METRIC_MANHATTAN, .periodic = true},
        {.dimensions = 2, .metric = METRIC_CHEBYSHEV, .periodic = true},
        {.dimensions = 7, .metric = METRIC_COSINE, .rotated = true, .halved = true},
        {.dimensions = 2, .metric = METRIC_SPHERE},
        {.dimensions = 70, .metric = METRIC_MANHATTAN, .periodic = true},
    };
    for (size_t i = 0; i < COUNT(shapes); i++) {
        struct test_case shape = shapes[i];
        bool is_sampled = i == (trial.type == SCALAR_F32 ? 0 : 3) || shape.metric >= METRIC_COSINE;
        if ((shape.metric == METRIC_SPHERE && trial.type == SCALAR_F32) ||
            (is_emulated(trial) && !is_sampled) || (shape.dimensions > 7 && !device->info.gpu))
            continue;
        shape.walk = trial.walk;
        shape.type = trial.type;
        shape.halved &= trial.walk != BACKEND_VECTOR;
        shape.rows = 35001;
        shape.queries = is_emulated(trial) ? 1 : 3;
        for (shape.sample = 0; shape.sample <= SAMPLE_SCALES; shape.sample++) {
            shape.toured = false;
            shape.ks = few_k;
            add(shape, "");
            shape.toured = true;
            shape.ks = two_k;
            if (!is_emulated(trial) || shape.sample <= SAMPLE_LATTICE)
                add(shape, "");
        }
    }
}

static void add_tours(struct test_case trial)
{
    static const uint32_t dimensions[] = {3, 7, 65}, sizes[] = {0, 1, 33, 1024, 1025, 32769};
    trial.toured = true;
    trial.rows = 35001;
    trial.queries = is_emulated(trial) ? 1 : 2;
    trial.ks = is_emulated(trial) ? two_k : tour_k;
    for (size_t i = 0; i < COUNT(dimensions) - is_emulated(trial); i++) {
        trial.dimensions = dimensions[i];
        trial.rotated = trial.dimensions == 7;
        for (trial.sample = 0; trial.sample < SAMPLES; trial.sample++)
            add(trial, "");
    }
    trial.dimensions = 3;
    trial.rotated = false;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        trial.rows = sizes[i];
        trial.sample = i % 2 == 0 ? SAMPLE_NOISE : SAMPLE_LATTICE;
        add(trial, "/size");
    }
}

/* A count must take whole boxes, and a threshold stay near its query, in a tree of 6,250 tiles. */
static void add_long_tours(struct test_case trial)
{
    static const uint32_t ks[] = {10, 2000, MAX_K, 0};
    trial.toured = true;
    trial.dimensions = 2;
    trial.rows = 200000;
    trial.queries = 1;
    trial.ks = is_emulated(trial) ? two_k : ks;
    trial.tile_limit = 400;
    add(trial, "/pruning");
    trial.sample = SAMPLE_DUPLICATES;
    trial.ks = two_k + 1;
    add(trial, "/ties");

    /* A short last subtree, which no query can have for its home. */
    trial.sample = SAMPLE_NOISE;
    trial.rows = (1 << 18) + 100;
    trial.displacement = 1;
    add(trial, "/corner");
    trial.displacement = 0;
    trial.tile_limit = 0;

    /* Five levels; and each work-group's own bins overflow. */
    trial.dimensions = 1;
    trial.rows = (1 << 25) + 33;
    trial.sample = SAMPLE_NOISE;
    trial.ks = two_k + 1;
    trial.repeats = 130 * backend_tuning(trial.walk)->pairs.most;
    if (trial.type == SCALAR_F32 && !is_emulated(trial))
        add(trial, "/deep");
}

/* Both by the walk and by tours. */
static void add_both(struct test_case trial, const char *purpose)
{
    trial.ks = few_k;
    add(trial, purpose);
    trial.toured = true;
    trial.ks = two_k;
    add(trial, purpose);
}

/* With chunks of one or two leaves, most queries are near an edge, and many samples tie across it.
 * Each shape is one for which other cases have compiled most kernels. */
static void add_chunks(struct test_case trial)
{
    static const struct test_case shapes[] = {
        {.dimensions = 3, .chunk_leaves = 1, .stops = 1, .cache_entries = 2},
        {.dimensions = 7,
         .rotated = true,
         .halved = true,
         .chunk_leaves = 2,
         .stops = 3,
         .cache_entries = 2},
        {.dimensions = 3, .periodic = true, .chunk_leaves = 8, .stops = 2, .cache_entries = 3},
        {.dimensions = 3,
         .metric = METRIC_CHEBYSHEV,
         .chunk_leaves = 4,
         .stops = 2,
         .cache_entries = 2},
        {.dimensions = 65, .halved = true, .chunk_leaves = 16, .stops = 1, .cache_entries = 3},
    };
    for (size_t i = 0; i < (is_emulated(trial) ? 2 : COUNT(shapes)); i++) {
        struct test_case shape = shapes[i];
        shape.walk = trial.walk;
        shape.type = trial.type;
        shape.halved &= trial.walk != BACKEND_VECTOR;
        shape.rows = is_emulated(trial) ? 9001 : 35001;
        shape.queries = is_emulated(trial) ? 1 : 3;
        for (shape.sample = 0; shape.sample < (i < 2 ? SAMPLES : SAMPLE_SCALES); shape.sample++) {
            if (!is_emulated(trial) || shape.sample <= SAMPLE_LATTICE)
                add_both(shape, "/chunks");
        }
    }
}

static void add_chunk_extremes(struct test_case trial)
{
    /* A last chunk of one point, one tile, and one point short; then chunks of three levels. */
    static const uint32_t sizes[][2] = {{2049, 2}, {4128, 2}, {8191, 2}, {8192, 2}, {165000, 64}};
    trial.dimensions = 3;
    trial.stops = trial.cache_entries = 2;
    trial.queries = 3;
    trial.ks = every_k;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        trial.rows = sizes[i][0];
        trial.chunk_leaves = sizes[i][1];
        trial.sample = i % 2 == 0 ? SAMPLE_LATTICE : SAMPLE_NOISE;
        add(trial, "/chunks/size");
        add_both(trial, "/chunks/edge");
    }

    /* Many queries for each chunk. */
    trial.rows = 9001;
    trial.chunk_leaves = 2;
    trial.queries = 100;
    trial.slice = 1 << 18;
    add_both(trial, "/chunks/slices");
    trial.slice = 0;

    /* Six queries, of which each needs only a few of 196 chunks, even among duplicates. */
    trial.dimensions = 2;
    trial.rows = 200000;
    trial.chunk_leaves = trial.queries = 1;
    trial.ks = small_k;
    trial.visit_limit = 36;
    for (trial.sample = SAMPLE_NOISE; trial.sample <= SAMPLE_OFFSET; trial.sample++)
        add(trial, "/chunks/pruning");
    trial.sample = SAMPLE_NOISE;
    trial.toured = true;
    trial.ks = two_k;
    trial.chunk_leaves = 2;
    trial.visit_limit = 120; /* in several passes over 98 */
    add(trial, "/chunks/pruning");
}

/* Time slices so short that every query stops at each node, and so long that only some do. The
 * shell's points are all equally far, and the lattice's boxes tie. */
static void add_slices(struct test_case trial)
{
    static const enum sample samples[] = {SAMPLE_SHELL, SAMPLE_LATTICE, SAMPLE_NOISE,
                                          SAMPLE_DUPLICATES};
    static const uint32_t bins[] = {10, 65000, 0};
    trial.rows = 35001;
    trial.queries = 1;
    for (size_t i = 0; i < (is_emulated(trial) ? 2 : 2 * COUNT(samples)); i++) {
        trial.sample = samples[i % COUNT(samples)];
        trial.rotated = i % 3 == 1;
        trial.halved = trial.rotated && trial.walk != BACKEND_VECTOR;
        trial.dimensions = trial.rotated ? 7 : 3;
        trial.slice = is_emulated(trial) ? 30000 : i < COUNT(samples) ? 10000 : 100000;
        add_both(trial, i < COUNT(samples) ? "/slices/short" : "/slices");
    }
    trial.charted = true;
    trial.rotated = trial.halved = false;
    trial.dimensions = 3;
    trial.ks = bins;
    trial.slice = 50000;
    add(trial, "/slices");
}

/* One program serves every dimension and tree. A handful spans four tiles. */
static void add_charts(struct test_case trial)
{
    static const uint32_t few[] = {1, 10, 62, 0}, some[] = {700, 0}, many[] = {1500, 65000, 0};
    static const uint32_t sizes[] = {0, 1, 3, 4, 5, 32, 33, 127, 128, 129, 1025, 600001};
    trial.charted = true;
    trial.dimensions = 3;
    trial.rows = 35001;
    for (trial.sample = 0; trial.sample < SAMPLES; trial.sample++) {
        trial.ks = few;
        add(trial, "");
        trial.ks = many;
        add(trial, "/spilled");
    }
    trial.periodic = true;
    for (trial.sample = 0; trial.sample <= SAMPLE_SCALES; trial.sample++) {
        trial.ks = trial.sample % 2 == 0 ? many : few;
        add(trial, "");
    }
    trial.periodic = false;
    trial.ks = few;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        trial.rows = sizes[i];
        trial.sample = i % 2 == 0 ? SAMPLE_NOISE : SAMPLE_LATTICE;
        add(trial, "/size");
    }

    /* More handfuls than the portable walk's work-groups have at first. */
    trial.ks = many;
    trial.rows = 2200001;
    trial.dimensions = 1;
    trial.sample = SAMPLE_NOISE;
    if (trial.walk == BACKEND_PORTABLE && trial.type == SCALAR_F32)
        add(trial, "/spilled");

    trial.dimensions = 3;
    trial.sample = SAMPLE_LATTICE;
    trial.rows = 9001;
    trial.chunk_leaves = trial.cache_entries = 2;
    for (trial.stops = 1; trial.stops <= 3; trial.stops += 2)
        add(trial, trial.stops == 1 ? "/chunks/streamed" : "/chunks/split");
    trial.periodic = true;
    trial.stops = 1;
    add(trial, "/chunks/streamed");

    /* More columns than local memory has bins for at once. */
    trial.chunk_leaves = 0;
    trial.dimensions = 65;
    trial.rows = 2100;
    trial.ks = some;
    if (!is_emulated(trial) || trial.type == SCALAR_F32)
        add(trial, "/wide");
}

/* Each side of where a counter widens and a threshold takes another pass; of a block's end; and
 * of a work-group's worth of items. */
static void add_matches(struct test_case trial)
{
    static const uint32_t ks[] = {1, 100, 513, 0}, long_ks[] = {MAX_K, 0};
    static const uint32_t scores[] = {1, 2, 17, 255, 256, 257, 65535, 65536, 65537, (1 << 24) + 1};
    static const uint32_t sizes[] = {
        0, 1, 3, 5, POSTING_BLOCK / 2 + 1, POSTING_BLOCK, POSTING_BLOCK + 1};
    trial.matched = true;
    trial.dimensions = 7;
    trial.values = 10;
    trial.rows = 2 * POSTING_BLOCK + 1001;
    trial.queries = 3;
    trial.ks = ks;
    for (size_t i = 0; i < 2 * COUNT(scores); i++) {
        trial.highest = scores[i / 2];
        trial.multivalued = i % 2;
        add(trial, "");
    }
    for (size_t i = 0; i < COUNT(sizes); i++) {
        trial.rows = sizes[i];
        trial.highest = scores[2 + i];
        trial.multivalued = i % 2;
        add(trial, "/size");
    }

    trial.rows = 3 * POSTING_BLOCK + 7;
    trial.slice = 9 * POSTING_BLOCK;
    for (size_t i = 0; i < COUNT(scores); i += 3) {
        trial.highest = scores[i];
        add(trial, "/slices");
    }
    trial.slice = 0;
    trial.highest = 40;
    trial.values = 0;
    add(trial, "/extremes");
    trial.values = 1;
    add(trial, "/ties");
    trial.values = 300;
    trial.ks = long_ks;
    add(trial, "/long");

    trial.ks = small_k;
    trial.rows = 300;
    trial.dimensions = MAX_DIMENSIONS;
    trial.highest = 3000;
    add(trial, "/wide");
    trial.dimensions = 2;
    trial.highest = UINT32_MAX;
    trial.queries = 2;
    add(trial, "/heaviest");
    trial.highest = 9;
    trial.queries = 1100;
    add(trial, "/crowd");
    trial.queries = 2;
    trial.highest = 300;
    trial.multivalued = true;
    add(trial, "/miniature");
}

/* Small enough for oclgrind, which runs these alone. */
static void add_miniature(struct test_case trial)
{
    static const uint32_t ks[] = {3, 10, 33, 129, 0}, bins[] = {5, 4100, 0};
    trial.dimensions = trial.type == SCALAR_F32 ? 2 : 7;
    trial.rotated = trial.type == SCALAR_F64;
    trial.halved = trial.rotated && trial.walk != BACKEND_VECTOR;
    trial.sample = SAMPLE_LATTICE;
    trial.rows = 2100;
    trial.queries = 1;
    trial.ks = ks;
    add(trial, "/miniature");
    trial.toured = true;
    trial.ks = two_k + 1;
    trial.rows = 1200;
    if (trial.type == SCALAR_F32)
        add(trial, "/miniature");
    trial.toured = false;
    trial.charted = true;
    trial.ks = bins;
    if (trial.type == SCALAR_F32)
        add(trial, "/miniature");
    trial.charted = false;
    trial.ks = small_k;
    trial.chunk_leaves = 1;
    trial.stops = trial.cache_entries = 2;
    add(trial, "/chunks/miniature");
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

    for (enum backend walk = 0; walk < BACKENDS; walk++) {
        enum scalar widest = device->info.has_f64 ? SCALAR_F64 : SCALAR_F32;
        for (enum scalar type = 0; type <= widest && backend_runs_on(walk, &device->info); type++) {
            struct test_case trial = {.walk = walk, .type = type};
            add_inputs(trial);
            add_margins(trial);
            add_rounds(trial);
            add_awkward_sizes(trial);
            add_pruning(trial);
            add_rotated_extremes(trial);
            add_extremes(trial);
            add_metrics(trial);
            add_tours(trial);
            add_long_tours(trial);
            add_chunks(trial);
            if (!is_emulated(trial))
                add_chunk_extremes(trial);
            add_slices(trial);
            add_charts(trial);
            add_miniature(trial);
        }
        if (backend_runs_on(walk, &device->info))
            add_matches((struct test_case){.walk = walk});
    }

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failures = _cmocka_run_group_tests("kernels", cases.tests, cases.count, NULL, NULL);
    device_close(device);
    return failures > 0;
}
