/* What served before a restart serves after it, on devices that are only numbers. */
#include "tests/testing.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/random.h"
#include "daemon/core/catalogue/planner.h"
#include "daemon/core/catalogue/reserve.h"

#define MIB (UINT64_C(1) << 20)
#define NAMES 12

static struct engine engine;
static struct device_monitor monitor;
static struct catalogue catalogue;
static struct pool *reaper;
static struct reservation limit;
static uint64_t max_indexes;

/* The data folder: what each name holds, and the names from the oldest to the newest. */
static struct plan_request files[NAMES];
static unsigned ages[NAMES], file_count;

/* A GPU keeps a second, smaller copy of the points. */
static uint64_t footprint(struct engine *self, unsigned device, const struct tree_shape *shape)
{
    return shape->size + (self->devices[device].gpu ? shape->part_size[TREE_TILES] / 2 : 0);
}

static struct device_caps *add_device(int rank, uint64_t memory)
{
    struct device_caps *caps = &engine.devices[engine.device_count];
    *caps = (struct device_caps){.has_f64 = true, .rank = rank, .largest_part = UINT64_MAX};
    limit.devices[engine.device_count++] = memory;
    return caps;
}

static void start(void)
{
    monitor = (struct device_monitor){&engine, .alive = engine_devices(&engine)};
    catalogue_init(&catalogue, &monitor, reaper);
    catalogue_limit(&catalogue, &limit, max_indexes);
}

static void reset(void)
{
    catalogue_clear(&catalogue);
    pool_finish(reaper);
    reaper = pool_create(1);
    engine = (struct engine){.footprint = footprint};
    limit = (struct reservation){.host = UINT64_MAX};
    max_indexes = NAMES;
    file_count = 0;
    start();
}

static struct dataset_shape tree_of(enum scalar type, uint32_t points)
{
    const struct space space = {.type = type, .dimensions = 3};
    return dataset_shape_of_tree(tree_shape(&space, points, false), points);
}

static struct dataset_shape corpus_of(uint64_t size)
{
    return dataset_shape_of_corpus((struct corpus_shape){.size = size, .host_size = size});
}

/* ---- What a daemon does ---- */

struct name {
    char text[16];
};

static struct name name_of(unsigned nth)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%u", nth);
    return name;
}

static const struct index *served(unsigned nth)
{
    return catalogue_look_up(&catalogue, NO_OWNER, name_of(nth).text);
}

static bool is_resident(unsigned nth)
{
    return served(nth) != NULL && !placement_streams_at_best(&served(nth)->placement);
}

static bool serve(unsigned nth, const struct index_size *size)
{
    struct index *index = index_create(&catalogue, name_of(nth).text);
    require(index != NULL);
    bool fits = index_reserve(index, size, &(struct error){0});
    if (fits) {
        index_publish(index);
        files[nth] =
            (struct plan_request){.shape = size->shape, .host_bytes = index->reservation.host};
        memcpy(files[nth].former, index->reservation.devices, sizeof files[nth].former);
    }
    index_release(index);
    return fits;
}

static void remove_file(unsigned nth)
{
    unsigned kept = 0;
    for (unsigned i = 0; i < file_count; i++) {
        if (ages[i] != nth)
            ages[kept++] = ages[i];
    }
    file_count = kept;
}

static bool load_excluding(unsigned nth, struct dataset_shape shape, device_set excluded)
{
    if (!serve(nth, &(struct index_size){shape, .excluded = excluded}))
        return false;
    remove_file(nth);
    ages[file_count++] = nth;
    return true;
}

static void load(unsigned nth, struct dataset_shape shape)
{
    assert_true(load_excluding(nth, shape, 0));
}

static void drop(unsigned nth)
{
    catalogue_drop(&catalogue, NO_OWNER, name_of(nth).text, 0);
    remove_file(nth);
}

static void lose_note(unsigned nth)
{
    memset(files[nth].former, 0, sizeof files[nth].former);
}

static void lose_notes(void)
{
    for (unsigned nth = 0; nth < NAMES; nth++)
        lose_note(nth);
}

/* Returns how many it refused. */
static unsigned restart(void)
{
    catalogue_clear(&catalogue);
    start();
    struct list requests;
    list_init(&requests);
    for (unsigned i = 0; i < file_count; i++)
        list_append(&requests, &files[ages[i]].link);
    require(plan_jointly(&requests, &catalogue, &(struct error){0}));

    unsigned refused = 0;
    for (unsigned i = 0; i < file_count; i++) {
        const struct plan_request file = files[ages[i]];
        if (!plan_request_is_granted(&file)) {
            lose_note(ages[i]);
            refused++;
            continue;
        }
        require(serve(ages[i], &(struct index_size){file.shape, .plan = &file.plan}));
        assert_memory_equal(files[ages[i]].former, file.plan.bytes, sizeof file.plan.bytes);
    }
    return refused;
}

/* ---- Examples ---- */

static void a_replaced_index_is_not_crowded_out_by_an_older_one(void **state)
{
    (void)state;
    for (int has_notes = 0; has_notes <= 1; has_notes++) {
        reset();
        add_device(1, 12 * MIB);
        start();
        load(0, tree_of(SCALAR_F64, 100000));
        load(1, tree_of(SCALAR_F64, 420700));
        load(0, tree_of(SCALAR_F64, 100000));
        if (!has_notes)
            lose_notes();
        assert_int_equal(restart(), 0);
        assert_true(is_resident(0) && !is_resident(1));
        assert_in_range(served(1)->reservation.devices[0], 3 * MIB, 5 * MIB);
    }
}

/* Both histories leave the same files, in the same order. */
static void of_two_that_could_be_resident_it_is_the_one_that_was(void **state)
{
    (void)state;
    const struct dataset_shape small = tree_of(SCALAR_F64, 100000),
                               large = tree_of(SCALAR_F64, 350000);
    for (int small_first = 0; small_first <= 1; small_first++) {
        reset();
        add_device(1, 12 * MIB);
        start();
        if (small_first)
            load(0, small);
        load(1, large);
        load(0, small);
        assert_int_equal(restart(), 0);
        assert_true(is_resident(0) == small_first && is_resident(1) == !small_first);
    }
}

static void a_stream_turns_resident_once_there_is_room(void **state)
{
    (void)state;
    reset();
    add_device(1, 12 * MIB);
    start();
    load(0, corpus_of(8 * MIB));
    load(1, tree_of(SCALAR_F64, 300000));
    drop(0);
    assert_false(is_resident(1));
    assert_int_equal(restart(), 0);
    assert_true(is_resident(1));
}

static void under_a_lower_limit_a_tree_streams_so_that_a_corpus_serves(void **state)
{
    (void)state;
    reset();
    add_device(1, 24 * MIB);
    start();
    load(0, tree_of(SCALAR_F64, 300000));
    load(1, corpus_of(8 * MIB));
    limit.devices[0] = 12 * MIB;
    assert_int_equal(restart(), 0);
    assert_true(!is_resident(0) && is_resident(1));
}

/* Only 5 + 3 + 2 and 4 + 3 + 3 will do. Taking the largest first, 5 + 4 and 3 + 3 + 3 leave 2. */
static void corpora_are_packed_where_first_fit_fails(void **state)
{
    (void)state;
    reset();
    add_device(1, 20 * MIB);
    add_device(1, 20 * MIB);
    start();
    static const uint64_t sizes[] = {5, 4, 3, 3, 3, 2};
    for (unsigned nth = 0; nth < COUNT(sizes); nth++)
        load(nth, corpus_of(sizes[nth] * MIB));
    limit.devices[0] = limit.devices[1] = 10 * MIB;
    assert_int_equal(restart(), 0);
    limit.devices[1]--;
    assert_int_equal(restart(), 1);
    assert_null(served(5));
}

static void an_index_that_was_refused_displaces_none_that_served(void **state)
{
    (void)state;
    uint64_t *const limits[] = {&limit.devices[0], &limit.host, &max_indexes};
    const uint64_t for_one[] = {MIB, MIB, 1};
    for (size_t i = 0; i < COUNT(limits); i++) {
        reset();
        add_device(1, 2 * MIB);
        start();
        load(0, corpus_of(MIB));
        load(1, corpus_of(MIB));
        *limits[i] = for_one[i];
        assert_int_equal(restart(), 1);
        drop(0);
        load(2, corpus_of(MIB));
        assert_int_equal(restart(), 1);
        assert_true(served(1) == NULL && served(2) != NULL);
    }
}

static void a_note_of_any_bytes_does_no_harm(void **state)
{
    (void)state;
    for (int byte = 1; byte < 256; byte += 127) {
        reset();
        add_device(1, 12 * MIB);
        start();
        load(0, tree_of(SCALAR_F32, 2000000));
        load(1, corpus_of(MIB));
        memset(files[0].former, byte, sizeof files[0].former);
        assert_int_equal(restart(), 0);
    }
}

/* ---- Any history ---- */

static uint64_t between(uint64_t *random, uint64_t least, uint64_t most)
{
    return least + random_next(random) % (most - least + 1);
}

static void make_up_a_host(uint64_t *random)
{
    reset();
    uint64_t devices = between(random, 1, 4), fast = between(random, 1, devices);
    bool are_alike = random_below(random, 3) == 0;
    for (unsigned nth = 0; nth < devices; nth++) {
        struct device_caps *device =
            add_device(nth < fast, are_alike ? 16 * MIB : between(random, 4 * MIB, 24 * MIB));
        device->gpu = !are_alike && random_below(random, 2) == 0;
        device->has_f64 = are_alike || random_below(random, 6) != 0;
        device->largest_part = random_below(random, 3) == 0 ? between(random, MIB, 6 * MIB) : ~0U;
    }
    limit.host = between(random, 30 * MIB, 300 * MIB);
    max_indexes = between(random, 4, NAMES);
    start();
}

/* Half are made to leave a device all but full, which is where a restart goes wrong. */
static struct dataset_shape make_up_an_index(uint64_t *random)
{
    const struct reservation room =
        budget_available(&catalogue.stats.budget, &(struct reservation){0});
    uint64_t spare = room.devices[random_below(random, engine.device_count)];
    uint64_t size = random_below(random, 2) == 0
                        ? spare - MIN(spare, between(random, 0, MIB / 16))
                        : between(random, 0, 32 * MIB) >> random_below(random, 6);
    switch (random_below(random, 3)) {
    case 0:
        return corpus_of(size + 1);
    case 1:
        return tree_of(SCALAR_F32, (uint32_t)(size / 17));
    default:
        return tree_of(SCALAR_F64, (uint32_t)(size / 30));
    }
}

static void make_up_changes(uint64_t *random)
{
    for (int step = 0; step < 20; step++) {
        unsigned nth = (unsigned)random_below(random, NAMES);
        device_set failing = random_below(random, 8) == 0 ? (device_set)random_next(random) : 0;
        if (random_below(random, 4) == 0)
            drop(nth);
        else
            load_excluding(nth, make_up_an_index(random), failing);
    }
}

/* Whether it is resident on the fastest devices. One that is not may move to those, and stream. */
static bool is_at_its_best(unsigned nth)
{
    return is_resident(nth) &&
           engine.devices[__builtin_ctz(served(nth)->placement.devices)].rank == 1;
}

static void any_history_is_served_again(void **state)
{
    (void)state;
    unsigned residents = 0, others = 0;
    for (uint64_t seed = 1; seed <= 2000; seed++) {
        uint64_t random = seed;
        make_up_a_host(&random);
        for (int life = 0; life < 3; life++) {
            make_up_changes(&random);
            bool was_at_its_best[NAMES], has_notes = random_below(&random, 2) == 0;
            for (unsigned nth = 0; nth < NAMES; nth++) {
                was_at_its_best[nth] = is_at_its_best(nth);
                residents += was_at_its_best[nth];
                others += served(nth) != NULL && !was_at_its_best[nth];
                if (!has_notes && random_below(&random, 8) != 0)
                    lose_note(nth);
            }
            if (restart() > 0)
                fail_msg("seed %u: an index was refused", (unsigned)seed);
            for (unsigned nth = 0; has_notes && nth < NAMES; nth++) {
                if (was_at_its_best[nth] && !is_at_its_best(nth))
                    fail_msg("seed %u: index %u is no longer resident", (unsigned)seed, nth);
            }
        }
    }
    assert_true(residents > 5000 && others > 2000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_replaced_index_is_not_crowded_out_by_an_older_one),
        cmocka_unit_test(of_two_that_could_be_resident_it_is_the_one_that_was),
        cmocka_unit_test(a_stream_turns_resident_once_there_is_room),
        cmocka_unit_test(under_a_lower_limit_a_tree_streams_so_that_a_corpus_serves),
        cmocka_unit_test(corpora_are_packed_where_first_fit_fails),
        cmocka_unit_test(an_index_that_was_refused_displaces_none_that_served),
        cmocka_unit_test(a_note_of_any_bytes_does_no_harm),
        cmocka_unit_test(any_history_is_served_again),
    };
    start();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    catalogue_clear(&catalogue);
    pool_finish(reaper);
    return failures;
}
