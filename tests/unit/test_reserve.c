/* What a load is told when it finds no room. */
#include "tests/testing.h"

#include "daemon/core/catalogue/reserve.h"

static uint64_t footprint(struct engine *engine, unsigned device, const struct tree_shape *shape)
{
    (void)engine, (void)device;
    return shape->size;
}

static void only_an_index_that_no_device_could_take_is_refused_for_good(void **state)
{
    (void)state;
    struct engine engine = {
        .device_count = 2,
        .devices = {{.has_f64 = true, .largest_part = UINT64_MAX}, {.largest_part = UINT64_MAX}},
        .footprint = footprint,
    };
    struct device_monitor monitor = {&engine, .alive = 0x3};
    struct catalogue catalogue;
    catalogue_init(&catalogue, &monitor, NULL);
    catalogue_limit(&catalogue, &(struct reservation){{1 << 20, 1 << 20}, 1 << 30}, 1);
    const struct index index = {.name = "m", .catalogue = &catalogue};
    const struct space space = {.type = SCALAR_F64, .dimensions = 3};
    const struct index_size size = {
        .shape = dataset_shape_of_tree(tree_shape(&space, LEAF, false), LEAF)};
    struct error error;
    assert_true(index_would_fit(&index, &size, &error));

    monitor.healths[0].is_failing = true; /* the only one with float64, until its next probe */
    assert_true(index_would_fit(&index, &size, &error));
    monitor.alive = 0x2;
    assert_false(index_would_fit(&index, &size, &error));
    assert_int_equal(error.code, ERROR_DEVICE);

    catalogue_limit(&catalogue, &(struct reservation){{1 << 10, 1 << 20}, 1 << 30}, 1);
    assert_false(index_would_fit(&index, &size, &error));
    assert_int_equal(error.code, ERROR_LIMIT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_an_index_that_no_device_could_take_is_refused_for_good),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
