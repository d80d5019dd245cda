/* Points and trees, on the host. */
#include "tests/testing.h"

#include <math.h>

#include "base/random.h"
#include "daemon/engine/selftest/sample.h"
#include "daemon/index/kdtree/tree.h"
#include "daemon/index/quickselect.h"
#include "daemon/index/scan.h"
#include "kernels/layout.h"

static void skipped_rows_keep_their_ids(void **state)
{
    (void)state;
    static float values[5000][2];
    for (int row = 0; row < 5000; row++) {
        bool bad = row % 997 == 0 || (row > 2000 && row < 2600) || row == 4999;
        values[row][0] = (float)row;
        values[row][1] = bad ? (row % 2 ? NAN : 2e17F) : -1e17F;
    }
    struct points points = {.space = {.type = SCALAR_F32, .dimensions = 2}};
    struct error error;
    assert_true(points_append(&points, points.space.type, values, 5000, true, &error));
    assert_int_equal(points.rows, 5000);
    assert_int_equal(points.count, 5000 - 6 - 599 - 1);
    for (size_t i = 0; i < points.count; i++)
        assert_int_equal(points.ids[i], (uint32_t)scalar_get(SCALAR_F32, points.values, 2 * i));
    assert_false(points_append(&points, points.space.type, values[1], 4999, false, &error));
    assert_contains(error.message, "row 5996, column 1");
    points_clear(&points);
}

/* A quadratic selection would take hours on each of these. */
static void selection_withstands_order_and_repeats(void **state)
{
    (void)state;
    const uint32_t count = 2000000, rank = 1234567;
    struct select_item *entries = malloc(count * sizeof *entries);
    require(entries != NULL);
    uint64_t random = 2;
    for (int pattern = 0; pattern < 5; pattern++) {
        for (uint32_t i = 0; i < count; i++) {
            const double values[] = {i, -(double)i, 7, i % 2, fmin(i, count - i)};
            entries[i] = (struct select_item){values[pattern], i};
        }
        quickselect(entries, count, rank, &random);
        struct select_item pivot = entries[rank];
        for (uint32_t i = 0; i < count; i++) {
            bool before = entries[i].value < pivot.value ||
                          (entries[i].value == pivot.value && entries[i].point < pivot.point);
            require(before == (i < rank));
        }
    }
    free(entries);
}

static void a_tree_holds_every_row_whatever_its_threads(void **state)
{
    (void)state;
    for (enum sample sample = 0; sample < SAMPLES; sample++) {
        struct points points = {
            .space = {.type = sample % 2 ? SCALAR_F32 : SCALAR_F64, .dimensions = 3}};
        struct error error;
        uint64_t random = 3;
        bool rotated = sample % 3 == 0;
        require(sample_append(&points, sample, 150001, true, &random, &error));
        struct tree *one = tree_build(&points, rotated, 1, NULL, &error),
                    *many = tree_build(&points, rotated, 5, NULL, &error);
        require(one != NULL && many != NULL);
        for (int part = 0; part < (rotated ? TREE_PARTS : TREE_BASIS); part++)
            assert_memory_equal(one->parts[part], many->parts[part], one->shape.part_size[part]);

        size_t row_size = points_row_size(&points), point = 0;
        for (size_t row = 0; row < points.rows; row++) {
            bool kept = point < points.count && points_id(&points, point) == row;
            double values[3];
            tree_read_rows(one, row, 1, values);
            require(tree_has_row(one, row) == kept);
            require(!kept ||
                    memcmp(values, (char *)points.values + point++ * row_size, row_size) == 0);
        }
        atomic_bool cancel = true;
        assert_null(tree_build(&points, rotated, 2, &cancel, &error));
        tree_destroy(one);
        tree_destroy(many);
        points_clear(&points);
    }
}

static void sizes_do_not_wrap(void **state)
{
    (void)state;
    struct tree_shape shape = tree_shape(
        &(struct space){.type = SCALAR_F64, .dimensions = MAX_DIMENSIONS}, MAX_ROWS, false);
    assert_int_equal(shape.part_size[TREE_TILES], UINT64_C(1) << (32 + 12 + 3));
    assert_int_equal(shape.levels, MAX_LEVELS);
    assert_int_equal(shape.leaves, 1 << 22);
}

/* Every kernel test rests on this comparison. */
static void the_scan_notices_any_difference(void **state)
{
    (void)state;
    const float keys[] = {1, 4, 9}, rounded[] = {1, nextafterf(4, 5), 9};
    const uint32_t ids[] = {5, 6, NO_ID}, swapped[] = {6, 5, NO_ID}, extra[] = {5, 6, 7};
    struct error error;
    assert_true(scan_matches(SCALAR_F32, 3, keys, ids, 2, keys, ids, &error));
    assert_false(scan_matches(SCALAR_F32, 3, rounded, ids, 2, keys, ids, &error));
    assert_false(scan_matches(SCALAR_F32, 3, keys, swapped, 2, keys, ids, &error));
    assert_false(scan_matches(SCALAR_F32, 3, keys, extra, 2, keys, ids, &error));
    assert_false(scan_matches(SCALAR_F32, 3, keys, ids, 3, keys, extra, &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(skipped_rows_keep_their_ids),
        cmocka_unit_test(selection_withstands_order_and_repeats),
        cmocka_unit_test(a_tree_holds_every_row_whatever_its_threads),
        cmocka_unit_test(sizes_do_not_wrap),
        cmocka_unit_test(the_scan_notices_any_difference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
