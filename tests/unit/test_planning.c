/* What the engine chooses by itself: a tree or a scan, a tree's axes, and a batch's budget. */
#include "tests/testing.h"

#include <math.h>

#include "base/random.h"
#include "daemon/engine/ops/flush.h"
#include "daemon/engine/selftest/sample.h"
#include "daemon/index/kdtree/pca.h"

static struct points draw(enum scalar type, uint32_t dimensions, enum sample sample, uint32_t rows)
{
    struct points points = {.space = {.type = type, .dimensions = dimensions}};
    struct error error;
    uint64_t random = 5;
    require(sample_append(&points, sample, rows, true, &random, &error));
    return points;
}

/* Gershgorin's bound on the square of the stored axes' norm. */
static double norm_squared(const struct points *points, const void *basis)
{
    double most = 0;
    for (size_t a = 1; a < BASIS_ROW; a++) {
        double row = 0;
        for (size_t b = 1; b < BASIS_ROW; b++) {
            double dot = 0;
            for (size_t j = 0; j < points->space.dimensions; j++)
                dot += scalar_get(points->space.type, basis, j * BASIS_ROW + a) *
                       scalar_get(points->space.type, basis, j * BASIS_ROW + b);
            row += fabs(dot);
        }
        require(isfinite(row));
        most = fmax(most, row);
    }
    return most;
}

/* docs/exactness.md rests on this. */
static void no_basis_lengthens_a_vector(void **state)
{
    (void)state;
    static const uint32_t dimensions[] = {1, 5, MAX_AXES, 40}, rows[] = {0, 1, 3, 3000};
    double basis[40 * BASIS_ROW];
    for (size_t i = 0; i < COUNT(dimensions) * COUNT(rows) * SAMPLES * 2; i++) {
        struct points points = draw(i % 2, dimensions[i / 2 % 4], i / 32, rows[i / 8 % 4]);
        require(pca_fit(&points, basis));
        assert_true(norm_squared(&points, basis) < 1 - 7 * 0x1p-11);
        assert_true(norm_squared(&points, basis) > 0.99);
        points_clear(&points);
    }
}

static bool is_rotated(const struct points *points)
{
    return tree_choose_shape(points, (struct shape_choice){TRISTATE_NEVER, TRISTATE_AUTO}, 2)
        .rotated;
}

static double tiles_read(const struct points *points, bool rotated)
{
    struct error error;
    struct tree *tree = tree_build(points, rotated, 2, NULL, &error);
    assert_non_null(tree);
    double tiles = tree->prune_stats.tiles;
    tree_destroy(tree);
    return tiles;
}

/* Like magnitudes: each row has a brightness that all its columns share. */
static struct points correlated(void)
{
    struct points points = draw(SCALAR_F32, 8, SAMPLE_NOISE, 100000);
    uint64_t random = 6;
    for (size_t row = 0; row < points.count; row++) {
        float brightness = (float)(60 * random_unit(&random));
        for (size_t j = 0; j < 8; j++)
            ((float *)points.values)[row * 8 + j] += brightness;
    }
    return points;
}

static void only_correlated_columns_are_rotated(void **state)
{
    (void)state;
    struct points noise = draw(SCALAR_F32, 8, SAMPLE_NOISE, 100000), points = correlated();
    assert_false(is_rotated(&noise));
    assert_true(tree_choose_shape(&noise, (struct shape_choice){TRISTATE_NEVER, TRISTATE_ALWAYS}, 1)
                    .rotated);
    assert_true(is_rotated(&points));
    assert_false(
        tree_choose_shape(&points, (struct shape_choice){TRISTATE_NEVER, TRISTATE_NEVER}, 1)
            .rotated);

    /* Catalogues mark missing values so. One stretches a rotated box along every axis, and a plain
     * box along one, so the plain tree then reads fewer tiles. */
    for (size_t row = 0; row < points.count; row += 100)
        ((float *)points.values)[row * 8 + row / 100 % 8] = -999;
    assert_true(tiles_read(&points, false) < tiles_read(&points, true));
    assert_false(is_rotated(&points));
    points_clear(&noise);
    points_clear(&points);
}

static void points_within_the_margin_are_not_rotated(void **state)
{
    (void)state;
    struct points repeated = correlated(), apart = correlated();
    float *values = repeated.values;
    for (size_t row = 0; row < repeated.count; row += 5)
        memmove(values + row * 8, values, 8 * sizeof *values);
    assert_false(is_rotated(&repeated));

    for (size_t at = 0; at < (size_t)apart.count * 8 / 3; at++)
        ((float *)apart.values)[at] += 50000;
    assert_false(is_rotated(&apart));
    points_clear(&repeated);
    points_clear(&apart);
}

static uint32_t budget(const struct tree *tree, enum backend backend, uint32_t queries)
{
    return walk_budget(&(struct exec){
        .slot = &(struct slot){.batch = {.op = &knn_op,
                                         .used = {.queries = queries,
                                                  .results = queries * PRUNE_STATS_K}}},
        .resident = &(struct resident){.filter = FILTER_EXACT},
        .tuning = backend_tuning(backend),
        .tree = &(struct device_tree){.shape = tree->shape, .prune_stats = tree->prune_stats},
        .queries = queries,
    });
}

static void only_hard_trees_are_flushed_at_once(void **state)
{
    (void)state;
    struct error error;
    struct points low = draw(SCALAR_F32, 3, SAMPLE_NOISE, 200000);
    struct points high = draw(SCALAR_F32, 32, SAMPLE_NOISE, 200000);
    struct tree *easy = tree_build(&low, false, 2, NULL, &error);
    struct tree *hard = tree_build(&high, false, 2, NULL, &error);
    require(easy != NULL && hard != NULL);
    for (enum backend backend = 0; backend < BACKENDS; backend++) {
        assert_int_equal(budget(hard, backend, 1), ONE_LEAF);
        assert_int_equal(budget(hard, backend, 100000), ONE_LEAF);
        /* A typical query finishes, and a lone one that meets the whole tree does not. */
        assert_in_range(budget(easy, backend, 1), 2 * TILE, easy->shape.tiles / 4);
        assert_true(budget(easy, backend, 100000) > budget(easy, backend, 1));
    }
    tree_destroy(easy);
    tree_destroy(hard);
    points_clear(&low);
    points_clear(&high);
}

static bool is_flat(enum metric metric, uint32_t dimensions, enum sample sample, uint32_t rows,
                    enum tristate flatness)
{
    struct points points = draw(SCALAR_F32, dimensions, sample, rows);
    points.space.metric = metric;
    bool flat = tree_choose_shape(&points, (struct shape_choice){flatness, TRISTATE_NEVER}, 2).flat;
    points_clear(&points);
    return flat;
}

static void only_points_that_no_tree_prunes_are_flat(void **state)
{
    (void)state;
    const enum metric plain = METRIC_EUCLIDEAN;
    assert_true(is_flat(plain, 64, SAMPLE_NOISE, 5000, TRISTATE_AUTO));
    assert_true(is_flat(plain, 64, SAMPLE_OFFSET, 5000, TRISTATE_AUTO));
    assert_true(is_flat(plain, 64, SAMPLE_OUTLIERS, 5000, TRISTATE_AUTO));
    assert_true(is_flat(plain, 1024, SAMPLE_NOISE, 256, TRISTATE_AUTO));
    assert_false(is_flat(plain, 64, SAMPLE_SHEET, 5000, TRISTATE_AUTO));
    assert_false(is_flat(plain, 64, SAMPLE_SPIKES, 5000, TRISTATE_AUTO));
    assert_false(is_flat(plain, 64, SAMPLE_CLUMPS, 5000, TRISTATE_AUTO));
    assert_false(is_flat(plain, 64, SAMPLE_DUPLICATES, 5000, TRISTATE_AUTO));
    assert_false(is_flat(plain, 64, SAMPLE_NOISE, 4000, TRISTATE_AUTO));
    assert_false(is_flat(plain, 31, SAMPLE_NOISE, 10000, TRISTATE_AUTO));

    /* Some spaces leave no choice. */
    assert_true(is_flat(plain, MAX_MARGIN_DIMENSIONS + 1, SAMPLE_SHEET, 10, TRISTATE_AUTO));
    assert_true(is_flat(METRIC_DOT, 2, SAMPLE_NOISE, 10, TRISTATE_NEVER));
    assert_false(is_flat(METRIC_MANHATTAN, 64, SAMPLE_NOISE, 5000, TRISTATE_ALWAYS));
}

static void a_strategy_is_forced_by_words(void **state)
{
    (void)state;
    const struct device_info cpu = {.name = "a CPU"};
    struct strategy strategy;
    struct error error;
    assert_true(strategy_choose(&strategy, &cpu, "portable,unrotated,flushed,unquantised", &error));
    assert_true(strategy.backend == BACKEND_PORTABLE &&
                strategy.shape_choice.rotation == TRISTATE_NEVER &&
                strategy.routing == TRISTATE_AUTO && strategy.flushing == TRISTATE_ALWAYS &&
                strategy.quantising == TRISTATE_NEVER);
    assert_false(strategy_choose(&strategy, &cpu, "ptx", &error));
    assert_false(strategy_choose(&strategy, &cpu, "routed,un", &error));
    assert_contains(error.message, "no search path 'un'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_basis_lengthens_a_vector),
        cmocka_unit_test(only_correlated_columns_are_rotated),
        cmocka_unit_test(points_within_the_margin_are_not_rotated),
        cmocka_unit_test(only_hard_trees_are_flushed_at_once),
        cmocka_unit_test(only_points_that_no_tree_prunes_are_flat),
        cmocka_unit_test(a_strategy_is_forced_by_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
