/* How rows become stored points, and keys distances. */
#include "tests/testing.h"

#include <math.h>

#include "base/random.h"
#include "daemon/index/points.h"
#include "daemon/index/space.h"

static double distance_of(const struct key_converter *converter, uint64_t key)
{
    double distance;
    keys_to_distances(converter, &distance, &key, 1);
    return scalar_get(converter->type, &distance, 0);
}

static void check_radius(const struct key_converter *converter, double radius)
{
    double rounded = scalar_round(converter->type, radius);
    uint64_t last = largest_key_within(converter, radius),
             first = smallest_key_from(converter, radius);
    require(distance_of(converter, last) <= rounded && rounded < distance_of(converter, last + 1));
    require(distance_of(converter, first) >= rounded);
    require(first == 0 || distance_of(converter, first - 1) < rounded);
}

static void radii_and_edges_become_the_keys_at_their_limits(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (int kind = 0; kind < 2 * METRIC_SPHERE + 1; kind++) {
        const struct key_converter converter = {1 - kind % 2, kind / 2, DEGREES, 1 - kind % 2};
        for (int i = 0; i < 10000; i++)
            check_radius(&converter,
                         ldexp(random_unit(&random), (int)random_below(&random, 140) - 80));
        const double special[] = {0, -0.0, 1e-320, 1e-44, 2, 179.9999999999, DEGREES, 1e38};
        for (size_t i = 0; i < COUNT(special); i++)
            check_radius(&converter, special[i]);
        assert_true(isfinite(distance_of(&converter, largest_key_within(&converter, INFINITY))));
        assert_int_equal(smallest_key_from(&converter, INFINITY),
                         largest_key_within(&converter, INFINITY) + 1);
    }
}

static void opposite_vectors_are_never_more_than_opposite(void **state)
{
    (void)state;
    double key = nextafter(nextafter(4, 5), 5), distance;
    keys_to_distances(&(struct key_converter){SCALAR_F64, METRIC_COSINE, DEGREES, SCALAR_F64},
                      &distance, &key, 1);
    assert_true(distance == 2);
    keys_to_distances(&(struct key_converter){SCALAR_F64, METRIC_SPHERE, 648000, SCALAR_F64},
                      &distance, &key, 1);
    assert_true(distance == 648000);
}

static void check_arcsines_around(double value)
{
    for (int i = 0; i < 20; i++)
        value = nextafter(value, 0);
    for (int i = 0; i < 40; i++) {
        double next = nextafter(value, 1), angle = trig_arcsine(value);
        require(angle <= trig_arcsine(next) && fabsl(angle - asinl(value)) <= 6e-16 * angle);
        value = next;
    }
}

/* The bisection in largest_key_within() rests on this. */
static void the_arcsine_is_close_and_never_falls(void **state)
{
    (void)state;
    uint64_t random = 3;
    for (int i = 0; i < 20000; i++)
        check_arcsines_around(ldexp(random_unit(&random), -i % 9));
    const double seams[] = {0, 0x1p-6, 0.5, 1 - 0x1p-11, 1};
    for (size_t i = 0; i < COUNT(seams); i++)
        check_arcsines_around(seams[i]);
}

static size_t store(const struct space *space, const double *values, size_t count, void *points,
                    struct error *error)
{
    return space_store(space, (struct input_rows){SCALAR_F64, values, count, 100}, points, error);
}

static void a_periodic_axis_wraps_exactly_around_zero(void **state)
{
    (void)state;
    struct space space;
    struct error error;
    double periods[] = {10, INFINITY};
    require(space_init(&space, METRIC_EUCLIDEAN, SCALAR_F32, 2, periods, &error));
    const double given[] = {-1e-17,    -30, 10, 25, 9.75, 0, 0x1p53, 0,
                            9.9999999, 0,   5,  0,  -5,   0, -16,    0};
    const float wrapped[] = {-1e-17F, -30, 0, 25, -0.25F, 0, 2, 0, 0, 0, -5, 0, -5, 0, 4, 0};
    float points[COUNT(given)];
    assert_int_equal(store(&space, given, 8, points, &error), 8);
    assert_memory_equal(points, wrapped, sizeof points);

    const double bad[] = {0, -1, NAN, 1e-60, 1e18, 1e300, -INFINITY};
    for (size_t i = 0; i < COUNT(bad); i++) {
        periods[1] = bad[i];
        assert_false(space_init(&space, METRIC_MANHATTAN, SCALAR_F32, 2, periods, &error));
        assert_contains(error.message, "side 1 of the box");
    }
}

static void a_direction_survives_any_length(void **state)
{
    (void)state;
    const struct space space = {SCALAR_F64, 2, .metric = METRIC_COSINE};
    const double given[] = {3, -4, 0x3p-1070, -0x4p-1070, 0x3p490, -0x4p490, 0, -0.0, NAN, 1};
    double points[COUNT(given)];
    struct error error;
    assert_int_equal(store(&space, given, 5, points, &error), 3);
    assert_contains(error.message, "row 103: a zero vector");
    for (size_t at = 0; at < 6; at += 2)
        assert_true(points[at] == 0.6 && points[at + 1] == -0.8);
}

static void one_place_on_the_sphere_is_one_point(void **state)
{
    (void)state;
    struct space space;
    struct error error;
    require(space_init(&space, METRIC_SPHERE, SCALAR_F32, 2, NULL, &error));
    const double twins[] = {0,    12, 360, 12, -180,   -7, 180, -7, 33,  90,
                            -170, 90, -45, 45, 3915.0, 45, 5,   91, NAN, 0};
    double points[10][3];
    assert_int_equal(store(&space, twins, 10, points, &error), 8);
    assert_contains(error.message, "row 108: the latitude 91 is beyond ±90");
    for (size_t at = 0; at < 12; at++)
        assert_true(points[at / 3 * 2][at % 3] == points[at / 3 * 2 + 1][at % 3]);

    uint64_t random = 2;
    for (int i = 0; i < 10000; i++) {
        const double place[] = {1600 * random_unit(&random) - 800, 180 * random_unit(&random) - 90};
        require(store(&space, place, 1, points, &error) == 1);
        long double longitude = place[0] * M_PIl / 180, latitude = place[1] * M_PIl / 180;
        require(fabsl(points[0][0] - cosl(longitude) * cosl(latitude)) < 4e-16);
        require(fabsl(points[0][1] - sinl(longitude) * cosl(latitude)) < 4e-16);
        require(fabsl(points[0][2] - sinl(latitude)) < 4e-16);
    }
}

static void rows_that_are_invalid_for_their_metric_can_be_skipped(void **state)
{
    (void)state;
    static float places[5000][2];
    for (int row = 0; row < 5000; row++)
        places[row][1] = row % 1024 == 1023 ? 95 : row % 700 == 0 ? NAN : (float)row / 100;
    struct points points = {.space = {SCALAR_F64, 3, .metric = METRIC_SPHERE}};
    struct error error;
    assert_true(points_append(&points, SCALAR_F32, places, 5000, true, &error));
    assert_int_equal(points.count, 5000 - 4 - 8);
    for (size_t i = 0; i < points.count; i++)
        require(fabs(asin(points_get(&points, i, 2)) * 18000 / M_PI - points_id(&points, i)) <
                0.01);
    points_clear(&points);
}

static double value_under_dot(enum scalar type, uint64_t bits)
{
    uint32_t narrow = (uint32_t)bits;
    return key_get(METRIC_DOT, type, type == SCALAR_F32 ? (void *)&narrow : &bits, 0);
}

static void keys_under_dot_order_as_their_values(void **state)
{
    (void)state;
    uint64_t random = 2;
    for (enum scalar type = SCALAR_F32; type <= SCALAR_F64; type++) {
        const struct key_converter converter = {type, METRIC_DOT, DEGREES, type};
        for (int i = 0; i < 10000; i++) {
            double radius =
                ldexp(random_unit(&random) - 0.5, (int)random_below(&random, 280) - 160);
            double rounded = scalar_round(type, radius);
            uint64_t last = largest_key_within(&converter, radius);
            require(value_under_dot(type, last) == rounded &&
                    smallest_key_from(&converter, radius) == last);
            require(value_under_dot(type, last - 1) < rounded &&
                    value_under_dot(type, last + 1) > rounded);
        }
        assert_int_equal(key_bits(&converter, -0.0), key_bits(&converter, 0));
        assert_false(signbit(value_under_dot(type, key_bits(&converter, -0.0))));
        assert_true(value_under_dot(type, largest_key_within(&converter, -INFINITY)) < -3e38);
        assert_int_equal(smallest_key_from(&converter, INFINITY),
                         largest_key_within(&converter, INFINITY) + 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(radii_and_edges_become_the_keys_at_their_limits),
        cmocka_unit_test(keys_under_dot_order_as_their_values),
        cmocka_unit_test(opposite_vectors_are_never_more_than_opposite),
        cmocka_unit_test(the_arcsine_is_close_and_never_falls),
        cmocka_unit_test(a_periodic_axis_wraps_exactly_around_zero),
        cmocka_unit_test(a_direction_survives_any_length),
        cmocka_unit_test(one_place_on_the_sphere_is_one_point),
        cmocka_unit_test(rows_that_are_invalid_for_their_metric_can_be_skipped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
