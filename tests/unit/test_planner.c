/* Where the planner puts an index, on devices that are only numbers. */
#include "tests/testing.h"

#include <sys/param.h>

#include "base/random.h"
#include "daemon/core/catalogue/planner.h"
#include "daemon/index/kdtree/chunk.h"

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

static struct engine engine;
static uint64_t rooms[MAX_DEVICES];
static struct tree_shape shape;
static struct plan plan;
static const struct placement *const placement = &plan.placement;

/* A GPU keeps a second, smaller copy of the points. */
static uint64_t footprint(struct engine *self, unsigned device, const struct tree_shape *of)
{
    return of->size + (self->devices[device].gpu ? of->part_size[TREE_TILES] / 2 : 0);
}

static void set_shape(enum scalar type, uint32_t dimensions, uint32_t points, bool rotated)
{
    shape = tree_shape(&(struct space){.type = type, .dimensions = dimensions}, points, rotated);
}

static int set_up(void **state)
{
    (void)state;
    engine = (struct engine){.footprint = footprint};
    set_shape(SCALAR_F32, 3, 1 << 24, false);
    return 0;
}

static struct device_caps *add_device(int rank, uint64_t room)
{
    struct device_caps *caps = &engine.devices[engine.device_count];
    *caps = (struct device_caps){.has_f64 = true, .rank = rank, .largest_part = UINT64_MAX};
    rooms[engine.device_count++] = room;
    return caps;
}

/* ---- What holds of every plan ---- */

static void check_shares(device_set active)
{
    uint32_t next = 0;
    EACH_DEVICE (device, engine_devices(&engine)) {
        uint32_t end = placement_start(placement, active, device + 1);
        assert_int_equal(placement_start(placement, active, device), next);
        uint32_t most = placement_streams(placement, active) ? placement->chunks
                                                             : placement->cache_entries[device];
        assert_in_range(end, next, next + ((active & device_bit(device)) != 0 ? most : 0));
        next = end;
    }
    assert_int_equal(next, placement->chunks);
}

static void check_device(unsigned device)
{
    uint32_t leaves = placement->chunk_leaves;
    const struct tree_shape held = placement->chunks > 0 ? chunk_shape(&shape, leaves, 0) : shape;
    assert_true(engine.devices[device].has_f64 || shape.type == SCALAR_F32);
    for (int part = 0; part < TREE_PARTS; part++)
        assert_true(held.part_size[part] <= engine.devices[device].largest_part);

    uint64_t bytes = footprint(&engine, device, &held);
    if (placement->chunks > 0) {
        assert_in_range(placement->cache_entries[device], 2, MAX(placement->chunks, 2));
        bytes =
            bytes * placement->cache_entries[device] + chunk_top_tree_shape(&shape, leaves).size;
    }
    assert_int_equal(plan.bytes[device], bytes);
    assert_true(bytes <= rooms[device]);
}

static void check_chunks(void)
{
    uint64_t points = (uint64_t)placement->chunk_leaves * LEAF;
    assert_int_equal(__builtin_popcount(placement->chunk_leaves), 1);
    assert_int_equal(placement->chunks, howmany(shape.points, points));
    assert_true(placement->chunks <= MAX_CHUNKS);
    /* Whichever devices are left. */
    for (device_set left = placement->devices; left != 0; left = (left - 1) & placement->devices)
        check_shares(placement_active(placement, left));
}

static bool place_on(device_set devices)
{
    const struct dataset_shape whole = dataset_shape_of_tree(shape, 0);
    if (!plan_make(&plan, &engine, &whole, devices, rooms))
        return false;
    assert_int_equal(placement->devices & ~devices, 0);
    assert_int_equal(placement->standby & ~placement->devices, 0);
    assert_int_not_equal(placement->standby, placement->devices);
    for (unsigned device = 0; device < MAX_DEVICES; device++) {
        if ((placement->devices & device_bit(device)) != 0)
            check_device(device);
        else
            assert_true(plan.bytes[device] == 0 && placement->cache_entries[device] == 0);
    }
    if (placement->chunks > 0)
        check_chunks();
    return true;
}

enum outcome {
    REFUSED,
    STREAMED,
    RESIDENT_CHUNKS,
    WHOLE,
    PLAN_OUTCOMES
};

static enum outcome outcome_on(device_set devices)
{
    return !place_on(devices)                     ? REFUSED
           : placement->chunks == 0               ? WHOLE
           : placement_streams_at_best(placement) ? STREAMED
                                                  : RESIDENT_CHUNKS;
}

static enum outcome place(void)
{
    return outcome_on(engine_devices(&engine));
}

/* ---- The tests ---- */

static void it_goes_whole_wherever_it_fits(void **state)
{
    (void)state;
    add_device(1, shape.size);
    add_device(1, shape.size - 1);
    add_device(1, shape.size)->gpu = true;
    add_device(0, GIB);
    assert_int_equal(place(), WHOLE);
    assert_int_equal(placement->devices, 0x9);
    assert_int_equal(outcome_on(0xc), STREAMED);
}

static void chunks_stay_if_the_devices_hold_them_together(void **state)
{
    (void)state;
    add_device(1, shape.size * 4 / 5);
    add_device(1, shape.size * 2 / 5);
    assert_int_equal(place(), RESIDENT_CHUNKS);
    assert_true(placement->chunks == 8 && placement->standby == 0);
    assert_true(placement->cache_entries[0] == 6 && placement->cache_entries[1] == 3);
    assert_true(placement_streams(placement, 0x1));
}

static void smaller_chunks_fill_a_tight_room(void **state)
{
    (void)state;
    for (int i = 0; i < 3; i++)
        add_device(1, shape.size * 35 / 100);
    assert_int_equal(place(), RESIDENT_CHUNKS);
    assert_int_equal(placement->chunks, 32);
}

static void the_largest_allocation_cuts_an_index_that_would_fit(void **state)
{
    (void)state;
    struct device_caps *device = add_device(1, 8 * shape.size);
    device->largest_part = shape.part_size[TREE_TILES];
    assert_int_equal(place(), WHOLE);
    device->largest_part--;
    assert_int_equal(place(), RESIDENT_CHUNKS);
    assert_int_equal(placement->chunks, 8);
    device->largest_part /= 16;
    assert_int_equal(place(), RESIDENT_CHUNKS);
    assert_int_equal(placement->chunks, 32);
}

static void resident_chunks_take_no_spare_cache_entries(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++)
        add_device(1, 8 * shape.size)->largest_part = shape.size / 2;
    assert_int_equal(place(), RESIDENT_CHUNKS);
    assert_int_equal(placement_cache_entries(placement, 0x3), placement->chunks);
}

static void a_stream_leaves_half_of_the_room(void **state)
{
    (void)state;
    add_device(1, shape.size / 3);
    assert_int_equal(place(), STREAMED);
    assert_in_range(plan.bytes[0], rooms[0] / 3, rooms[0] / 2);
    assert_in_range(placement->cache_entries[0], 4, 7);
}

static void the_least_room_is_two_leaves_and_the_top_tree(void **state)
{
    (void)state;
    set_shape(SCALAR_F32, 3, 100 * LEAF, false);
    add_device(1, 2 * chunk_shape(&shape, 1, 0).size + chunk_top_tree_shape(&shape, 1).size);
    assert_int_equal(place(), STREAMED);
    rooms[0]--;
    assert_int_equal(place(), REFUSED);
    rooms[0] = 0;
    assert_int_equal(place(), REFUSED);
    rooms[0] = GIB;
    assert_int_equal(outcome_on(0), REFUSED);
}

static void larger_chunks_stream_if_the_top_tree_of_the_smallest_is_too_large(void **state)
{
    (void)state;
    set_shape(SCALAR_F32, 128, MAX_CHUNKS * LEAF, false);
    add_device(1, 2 * chunk_shape(&shape, 2, 0).size + chunk_top_tree_shape(&shape, 2).size);
    assert_int_equal(place(), STREAMED);
}

static void slower_devices_are_only_standbys(void **state)
{
    (void)state;
    add_device(0, GIB);
    add_device(1, shape.size / 2);
    add_device(0, 0);
    assert_int_equal(place(), STREAMED);
    assert_true(placement->devices == 0x3 && placement->standby == 0x1);
    assert_int_equal(placement->cache_entries[0], 2);
    assert_int_equal(placement_active(placement, 0x7), 0x2);
    assert_int_equal(placement_active(placement, 0x5), 0x1);
    assert_int_equal(placement_active(placement, 0x4), 0);
    assert_int_equal(outcome_on(0x5), WHOLE);
}

static void float64_passes_over_devices_without_it(void **state)
{
    (void)state;
    set_shape(SCALAR_F64, 3, 1 << 20, false);
    add_device(1, GIB)->has_f64 = false;
    assert_int_equal(place(), REFUSED);
    add_device(0, GIB);
    assert_int_equal(place(), WHOLE);
    assert_int_equal(placement->devices, 0x2);
    rooms[1] = shape.size / 2;
    assert_int_equal(place(), STREAMED);
    assert_true(placement->devices == 0x2 && placement->standby == 0);
}

static void billions_of_points_do_not_wrap(void **state)
{
    (void)state;
    set_shape(SCALAR_F32, 3, MAX_ROWS, false);
    add_device(1, 40 * GIB);
    assert_int_equal(place(), STREAMED);
    assert_in_range(plan.bytes[0] / placement->cache_entries[0], 128 * MIB, 256 * MIB);
    add_device(1, 40 * GIB);
    assert_int_equal(place(), RESIDENT_CHUNKS);

    set_shape(SCALAR_F64, MAX_MARGIN_DIMENSIONS, MAX_ROWS, true);
    assert_int_equal(place(), STREAMED);
    assert_int_equal(placement->chunks, MAX_CHUNKS);
    rooms[0] = rooms[1] = 16 * GIB;
    assert_int_equal(place(), REFUSED);
    rooms[0] = UINT64_MAX;
    engine.devices[0].largest_part = 8 * GIB;
    assert_int_equal(place(), RESIDENT_CHUNKS);
}

static void shares_reach_the_last_of_the_most_devices(void **state)
{
    (void)state;
    while (engine.device_count < MAX_DEVICES)
        add_device(1, shape.size / (MAX_DEVICES - 1));
    assert_int_equal(place(), RESIDENT_CHUNKS);
    assert_int_equal(placement->devices, engine_devices(&engine));
}

/* About as likely in each doubling up to `most`, for so many of them. */
static uint64_t any_up_to(uint64_t *random, uint64_t most, unsigned doublings)
{
    uint64_t top = most >> random_below(random, doublings);
    return top - random_next(random) % (top / 2 + 1);
}

static void any_devices_get_a_sound_plan(void **state)
{
    uint64_t random = 1;
    unsigned seen[PLAN_OUTCOMES] = {0};
    for (int trial = 0; trial < 20000; trial++) {
        set_up(state);
        uint32_t dimensions = (uint32_t)any_up_to(&random, MAX_MARGIN_DIMENSIONS, 11);
        uint32_t points = (uint32_t)any_up_to(&random, MAX_ROWS, 26);
        set_shape(trial % 2 ? SCALAR_F32 : SCALAR_F64, dimensions, points, trial % 3 == 0);
        unsigned doublings = trial % 5 == 0 ? 16 : 3;
        for (size_t left = 1 + random_below(&random, 5); left > 0; left--) {
            uint64_t room = any_up_to(&random, shape.size * 5 / 4, doublings);
            struct device_caps *device = add_device(random_below(&random, 4) == 0 ? -1 : 1, room);
            device->gpu = random_below(&random, 2) == 0;
            device->has_f64 = random_below(&random, 8) != 0;
            device->largest_part = any_up_to(&random, 2 * shape.size, doublings);
        }
        seen[place()]++;
    }
    for (enum outcome outcome = 0; outcome < PLAN_OUTCOMES; outcome++)
        assert_in_range(seen[outcome], 1000, UINT32_MAX);
}

#define TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(it_goes_whole_wherever_it_fits),
        TEST(chunks_stay_if_the_devices_hold_them_together),
        TEST(smaller_chunks_fill_a_tight_room),
        TEST(the_largest_allocation_cuts_an_index_that_would_fit),
        TEST(resident_chunks_take_no_spare_cache_entries),
        TEST(a_stream_leaves_half_of_the_room),
        TEST(the_least_room_is_two_leaves_and_the_top_tree),
        TEST(larger_chunks_stream_if_the_top_tree_of_the_smallest_is_too_large),
        TEST(slower_devices_are_only_standbys),
        TEST(float64_passes_over_devices_without_it),
        TEST(billions_of_points_do_not_wrap),
        TEST(shares_reach_the_last_of_the_most_devices),
        TEST(any_devices_get_a_sound_plan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
