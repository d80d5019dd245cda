/* The search for points whose squared gaps underflow, against a comparison of every pair. */
#include "tests/testing.h"

#include <math.h>
#include <sys/param.h>

#include "base/random.h"
#include "daemon/index/points.h"

#define MOST_COLUMNS 4

static double limit_of(enum scalar type)
{
    return type == SCALAR_F32 ? 0x1p-62 : 0x1p-510;
}

static bool are_too_close(const struct points *points, size_t a, size_t b)
{
    double largest = 0;
    for (size_t j = 0; j < points->space.dimensions; j++) {
        double gap = fabs(points_get(points, a, j) - points_get(points, b, j));
        largest = MAX(largest, MIN(gap, space_period(&points->space, j) - gap));
    }
    return largest > 0 && largest < limit_of(points->space.type);
}

static bool has_close_pair(const struct points *points)
{
    for (size_t a = 0; a < points->count; a++) {
        for (size_t b = 0; b < a; b++) {
            if (are_too_close(points, a, b))
                return true;
        }
    }
    return false;
}

static void append(struct points *points, const double *row)
{
    require(points_append(points, SCALAR_F64, row, 1, false, &(struct error){0}));
}

static bool finds(const struct points *points)
{
    struct underflow underflow;
    require(underflow_find(&underflow, points, NULL, &(struct error){0}));
    return underflow.found;
}

/* Whole quarters of the limit, so that many gaps are just at it; or a few ordinary values. */
static double draw(enum scalar type, uint64_t quarters, uint64_t *random)
{
    if (random_below(random, 4) == 0)
        return (double)random_below(random, 3);
    return ((double)random_below(random, 2 * quarters) - (double)quarters) * limit_of(type) / 4;
}

static void it_agrees_with_every_pair(void **state)
{
    (void)state;
    uint64_t random = 23;
    unsigned found = 0, trials = 6000;
    for (unsigned trial = 0; trial < trials; trial++) {
        enum scalar type = trial % 2;
        uint32_t columns = 2 + (uint32_t)random_below(&random, MOST_COLUMNS - 1);
        uint64_t quarters = UINT64_C(4) << random_below(&random, 7);
        double periods[MOST_COLUMNS] = {INFINITY, (double)quarters * limit_of(type) / 2, 8, 8};
        struct points points = {.space = {type, columns, .periods = trial % 3 ? periods : NULL}};
        double row[MOST_COLUMNS] = {5}; /* so that not every coordinate is tiny */
        for (uint64_t rows = 2 + random_below(&random, 40); rows > 0; rows--) {
            append(&points, row);
            for (size_t j = random_below(&random, columns + 1); j < columns; j++)
                row[j] = draw(type, quarters, &random);
        }
        bool due = has_close_pair(&points);
        if (finds(&points) != due)
            fail_msg("trial %u", trial);
        found += due;
        points_clear(&points);
    }
    assert_in_range(found, trials / 4, trials * 3 / 4);
}

static void neighbouring_values_are_too_close_only_below_a_power_of_two(void **state)
{
    (void)state;
    for (enum scalar type = SCALAR_F32; type <= SCALAR_F64; type++) {
        double step = type == SCALAR_F32 ? 0x1p-24 : 0x1p-53, power = limit_of(type) / step;
        for (int halvings = 0; halvings < 2; halvings++) {
            struct points points = {.space = {.type = type, .dimensions = 1}};
            append(&points, &(double){ldexp(power, -halvings)});
            append(&points, &(double){ldexp(power, -halvings) * (1 - step)});
            assert_int_equal(finds(&points), halvings == 1);
            points_clear(&points);
        }
    }
}

/* No two of these points are too close, but each is near thousands in any one column. */
static void too_many_pairs_to_compare_count_as_found(void **state)
{
    (void)state;
    for (enum scalar type = SCALAR_F32; type <= SCALAR_F64; type++) {
        struct points points = {.space = {.type = type, .dimensions = 16}};
        append(&points, (const double[16]){1});
        for (unsigned rows = 1; rows <= 1 << 16; rows++) {
            double row[16];
            for (unsigned j = 0; j < 16; j++)
                row[j] = (rows >> j & 1) * limit_of(type);
            append(&points, row);
            if (rows == 1000)
                assert_false(finds(&points));
        }
        struct underflow underflow;
        require(underflow_find(&underflow, &points, NULL, &(struct error){0}));
        assert_true(underflow.found);
        assert_contains(underflow.cause, "too many rows");
        points_clear(&points);
    }
}

static void it_can_be_cancelled(void **state)
{
    (void)state;
    struct points points = {.space = {.type = SCALAR_F32, .dimensions = 2}};
    append(&points, (const double[]){1, 1e-30});
    const atomic_bool cancel = true;
    struct error error;
    assert_false(underflow_find(&(struct underflow){0}, &points, &cancel, &error));
    assert_int_equal(error.code, ERROR_CANCELLED);
    points_clear(&points);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_every_pair),
        cmocka_unit_test(neighbouring_values_are_too_close_only_below_a_power_of_two),
        cmocka_unit_test(too_many_pairs_to_compare_count_as_found),
        cmocka_unit_test(it_can_be_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
