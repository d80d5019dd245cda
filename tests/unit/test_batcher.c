/* Who gets into which batch, with neither a device nor a clock. */
#include "tests/testing.h"

#include "daemon/service/batcher.h"
#include "proto/util/clock.h"

#define WIDTH 100
#define LINES 3

static struct {
    struct batcher batcher;
    struct tree tree;
    struct index indexes[2];
    struct line lines[LINES];
    struct demand demands[32];
    size_t demand_count;
    struct list taken;
    struct batch batch;
    struct ask asks[8];
    float queries[100000];
} rig;

static int set_up(void **state)
{
    (void)state;
    memset(&rig, 0, sizeof rig);
    batcher_init(&rig.batcher, true, WIDTH);
    rig.tree.shape = tree_shape(SCALAR_F32, 1, 1, false);
    rig.indexes[0].tree = rig.indexes[1].tree = &rig.tree;
    for (int i = 0; i < LINES; i++)
        line_init(&rig.lines[i]);
    rig.batch = (struct batch){
        .capacity = {COUNT(rig.asks), COUNT(rig.queries), 20000, sizeof rig.queries},
        .asks = rig.asks,
        .queries = rig.queries,
    };
    return 0;
}

static struct demand *want(int line, int index, uint32_t queries, uint32_t k)
{
    require(rig.demand_count < COUNT(rig.demands));
    struct demand *demand = &rig.demands[rig.demand_count++];
    *demand = (struct demand){&rig.lines[line], &rig.indexes[index], {.k = k}, .queries = queries};
    batcher_add(&rig.batcher, demand);
    return demand;
}

/* Returns the number of the batch's index. */
static ptrdiff_t take(void)
{
    list_init(&rig.taken);
    return batcher_take(&rig.batcher, &rig.batch, &rig.taken) - rig.indexes;
}

/* Returns how many queries of an endless demand went. */
static uint32_t run_for(uint32_t k, uint64_t elapsed)
{
    struct demand *demand = want(0, 0, UINT32_MAX, k);
    take();
    batcher_learn(&rig.taken, elapsed);
    return demand->slice.queries;
}

static void any_mix_of_k_shares_a_batch(void **state)
{
    (void)state;
    want(0, 0, 2, 1);
    struct demand *withdrawn = want(1, 0, 9, 9), *second = want(1, 0, 3, 10),
                  *third = want(2, 0, 1, 1000);
    assert_true(batcher_remove(&rig.batcher, withdrawn));
    take();
    assert_int_equal(rig.batch.used.asks, 3);
    assert_int_equal(second->slice.first_result, 2);
    assert_int_equal(third->slice.first_result, 32);
    assert_ptr_equal(third->slice.coordinates, &rig.queries[5]);
    assert_false(batcher_remove(&rig.batcher, third));
}

static void clients_take_turns(void **state)
{
    (void)state;
    want(0, 0, 5000, 1);
    struct demand *next_bulk = want(0, 0, 5000, 1);
    want(1, 1, 1, 1);
    struct demand *small = want(2, 0, 1, 1);
    assert_int_equal(take(), 0);
    assert_int_equal(take(), 1);
    assert_int_equal(take(), 0);
    assert_int_equal(small->slice.queries, 1);
    assert_int_equal(next_bulk->slice.queries, WIDTH - 1);
}

static void batches_follow_the_devices_pace(void **state)
{
    (void)state;
    assert_int_equal(run_for(1, MILLISECOND), WIDTH);
    assert_int_equal(run_for(1, 25 * MILLISECOND), 8 * WIDTH);
    assert_int_equal(run_for(1, 200 * MILLISECOND), 16 * WIDTH);
    assert_int_equal(run_for(1, 10 * SECOND), 4 * WIDTH);
    assert_int_equal(run_for(1, 10 * SECOND), WIDTH);
}

static void quick_queries_do_not_vouch_for_others(void **state)
{
    (void)state;
    run_for(1, 0);
    assert_int_equal(run_for(1, 0), 8 * WIDTH);
    assert_int_equal(run_for(2, 0), WIDTH);
    struct demand *wider = want(0, 0, UINT32_MAX, 1);
    wider->ask.reach = 1000;
    take();
    assert_int_equal(wider->slice.queries, WIDTH);
}

static void a_batch_never_overflows(void **state)
{
    (void)state;
    assert_int_equal(run_for(1000, 0), 20);
    for (size_t i = 0; i < COUNT(rig.asks) + 1; i++)
        want(1, 0, 1, 1);
    take();
    assert_int_equal(rig.batch.used.asks, COUNT(rig.asks));
    take();
    assert_int_equal(rig.batch.used.asks, 1);
    batcher_close(&rig.batcher);
    assert_null(batcher_take(&rig.batcher, &rig.batch, &rig.taken));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(any_mix_of_k_shares_a_batch, set_up),
        cmocka_unit_test_setup(clients_take_turns, set_up),
        cmocka_unit_test_setup(batches_follow_the_devices_pace, set_up),
        cmocka_unit_test_setup(quick_queries_do_not_vouch_for_others, set_up),
        cmocka_unit_test_setup(a_batch_never_overflows, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
