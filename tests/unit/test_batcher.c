/* Who gets into which batch, and where, with neither a device nor a clock. */
#include "tests/testing.h"

#include "base/clock.h"
#include "daemon/core/scheduler/batcher.h"

#define WIDTH 80
#define LEAST 10 /* in a low-latency batch */
#define BULK 5000
#define CLIENTS 3

static struct {
    struct engine engine;
    struct device_monitor monitor;
    device_set has_range_ops;
    struct catalogue catalogue;
    struct batcher batcher;
    struct tree tree;
    struct index indexes[2];
    struct client_queues clients[CLIENTS];
    struct work_item items[64];
    size_t item_count;
    struct batch_plan plan, plans[2 * BULK_SLOTS];
    uint64_t now;
    struct batch batch;
    struct query_group groups[8];
    float queries[100000];
} fixture;

static device_set compiled(const struct device_index *device_index, const struct op *op)
{
    (void)device_index;
    return op == &knn_op ? engine_devices(&fixture.engine) : fixture.has_range_ops;
}

static struct batch *batch_for(struct engine *engine, unsigned device, unsigned slot,
                               const struct device_index *device_index)
{
    (void)engine, (void)device, (void)slot, (void)device_index;
    return &fixture.batch;
}

static void init_fixture(unsigned devices)
{
    memset(&fixture, 0, sizeof fixture);
    fixture.engine =
        (struct engine){.device_count = devices, .compiled = compiled, .batch_for = batch_for};
    device_set all = fixture.has_range_ops = engine_devices(&fixture.engine);
    EACH_DEVICE (device, all)
        fixture.engine.devices[device] =
            (struct device_caps){.gpu = true, .width = WIDTH, .scan_rate = 2};
    fixture.monitor = (struct device_monitor){&fixture.engine, .alive = all};
    fixture.catalogue.monitor = &fixture.monitor;
    batcher_init(&fixture.batcher, &fixture.monitor, true);
    fixture.tree.shape = tree_shape(&(struct space){.type = SCALAR_F32, .dimensions = 1}, 1, false);
    for (size_t i = 0; i < COUNT(fixture.indexes); i++)
        fixture.indexes[i] = (struct index){.data = {&kdtree_kind, .tree = &fixture.tree},
                                            .placement.devices = all,
                                            .catalogue = &fixture.catalogue};
    for (int i = 0; i < CLIENTS; i++)
        client_queues_init(&fixture.clients[i]);
    fixture.batch = (struct batch){
        .capacity = {COUNT(fixture.groups), COUNT(fixture.queries), 20000, sizeof fixture.queries},
        .groups = fixture.groups,
        .queries = fixture.queries,
    };
}

static int set_up(void **state)
{
    (void)state;
    init_fixture(1);
    return 0;
}

static int set_up_two(void **state)
{
    (void)state;
    init_fixture(2);
    return 0;
}

static struct work_item *add_item(int client, int index, uint32_t queries, uint32_t k)
{
    require(fixture.item_count < COUNT(fixture.items));
    struct work_item *item = &fixture.items[fixture.item_count++];
    *item = (struct work_item){&fixture.clients[client], &fixture.indexes[index], &knn_op,
                               .group.k = k, .queries = queries};
    batcher_add(&fixture.batcher, item, fixture.now);
    return item;
}

static device_set ready_devices(void)
{
    return batcher_ready_for(&fixture.batcher, fixture.now);
}

static bool is_ready(void)
{
    return ready_devices() != 0;
}

/* Leaves the batch on the first device that may take one, and returns the number of its index. */
static ptrdiff_t start(struct batch_plan *plan)
{
    device_set ready = ready_devices();
    require(ready != 0);
    *plan = (struct batch_plan){.device = (unsigned)__builtin_ctz(ready)};
    batcher_take(&fixture.batcher, plan, fixture.now);
    return plan->index - fixture.indexes;
}

/* The plan stays to be looked at. */
static ptrdiff_t take(void)
{
    ptrdiff_t index = start(&fixture.plan);
    struct batch_plan copy = fixture.plan;
    batcher_finish(&fixture.batcher, &fixture.plan, fixture.now);
    batcher_free_slot(&fixture.batcher, &copy);
    return index;
}

static void learn(uint64_t elapsed)
{
    batcher_learn(&fixture.plan, elapsed, 0);
}

/* Returns how many queries of an endless item went. */
static uint32_t run_for(uint32_t k, uint64_t elapsed)
{
    struct work_item *item = add_item(0, 0, UINT32_MAX, k);
    take();
    learn(elapsed);
    return item->slice.queries;
}

static void resume(struct work_item *item)
{
    list_remove(&item->link);
    item->resumed = true;
    batcher_add(&fixture.batcher, item, fixture.now);
}

static uint32_t run_again(struct work_item *item, uint64_t elapsed)
{
    resume(item);
    take();
    learn(elapsed);
    return item->slice.queries;
}

static void any_mix_of_k_shares_a_batch(void **state)
{
    (void)state;
    add_item(0, 0, 2, 1);
    struct work_item *withdrawn = add_item(1, 0, 9, 9), *second = add_item(1, 0, 3, 10),
                     *third = add_item(2, 0, 1, 1000);
    assert_true(batcher_remove(withdrawn));
    take();
    assert_int_equal(fixture.batch.used.groups, 3);
    assert_int_equal(second->slice.first_result, 2);
    assert_int_equal(third->slice.first_result, 32);
    assert_ptr_equal(third->slice.input, &fixture.queries[5]);
    assert_false(batcher_remove(third));
}

static void ops_take_turns(void **state)
{
    (void)state;
    add_item(0, 0, 1, 1)->op = &range_count_op;
    add_item(1, 0, 2, 1);
    add_item(2, 0, 4, 1)->op = &range_count_op;
    take();
    assert_true(fixture.batch.op == &range_count_op && fixture.batch.used.queries == 5);
    take();
    assert_true(fixture.batch.op == &knn_op && fixture.batch.used.queries == 2);
}

static void lists_and_edges_take_the_room_that_they_need(void **state)
{
    (void)state;
    static const uint64_t starts[] = {500, 500, 9500, 19500, 20501, 20502};
    struct work_item *lists = add_item(0, 0, 5, 0);
    lists->op = &range_list_op;
    lists->result_starts = starts;
    take();
    assert_true(lists->slice.queries == 3 && fixture.batch.used.results == 19000);

    for (int client = 0; client < CLIENTS; client++)
        add_item(client, 0, 2, 1000)->op = &pair_count_op;
    take();
    assert_true(fixture.batch.used.queries == 4 && fixture.batch.used.results == 2000);
}

static void long_lists_are_bulk_however_few(void **state)
{
    (void)state;
    struct work_item *item = add_item(0, 0, 1, 1);
    take();
    assert_int_equal(item->priority, PRIORITY_SMALL);
    item->op = &range_list_op;
    item->result_starts = (const uint64_t[]){0, 19000};
    item->resumed = true;
    batcher_add(&fixture.batcher, item, fixture.now);
    assert_int_equal(item->priority, PRIORITY_BULK);
}

static void counts_are_bulk_until_known_to_be_quick(void **state)
{
    for (int slow = 0; slow < 2; slow++) {
        set_up(state);
        fixture.tree.shape.height = 20;
        struct work_item item = {
            fixture.clients, fixture.indexes, &pair_count_op, {.k = 2}, .queries = 100};
        for (int turn = 0; turn < 5; turn++) {
            batcher_add(&fixture.batcher, &item, fixture.now);
            assert_int_equal(item.priority, slow || turn < 3 ? PRIORITY_BULK : PRIORITY_SMALL);
            take();
            assert_true(!slow || item.slice.queries == 1);
            learn(slow ? SECOND : MICROSECOND);
        }
    }
}

static void clients_take_turns(void **state)
{
    (void)state;
    add_item(0, 0, BULK, 1);
    struct work_item *again = add_item(0, 0, BULK, 1);
    add_item(1, 1, BULK, 1);
    struct work_item *third = add_item(2, 0, BULK, 1);
    assert_int_equal(take(), 0);
    assert_int_equal(take(), 1);
    assert_int_equal(take(), 0);
    assert_int_equal(third->slice.queries, WIDTH);
    assert_true(again->waiting);
}

static void batch_sizes_follow_the_devices_speed(void **state)
{
    (void)state;
    assert_int_equal(run_for(1, MILLISECOND), WIDTH);
    assert_int_equal(run_for(1, 25 * MILLISECOND), 8 * WIDTH);
    assert_int_equal(run_for(1, 200 * MILLISECOND), 16 * WIDTH);
    assert_int_equal(run_for(1, 400 * MILLISECOND), 4 * WIDTH);
    assert_int_equal(run_for(1, 100 * MILLISECOND), WIDTH);
    assert_int_equal(run_for(1, 400 * MILLISECOND), WIDTH);
    assert_int_equal(run_for(1, 0), WIDTH / 4); /* a full device would have overrun */
}

static void quick_queries_do_not_vouch_for_others(void **state)
{
    (void)state;
    run_for(1, 0);
    assert_int_equal(run_for(1, 0), 8 * WIDTH);
    assert_int_equal(run_for(2, 0), WIDTH);
    struct work_item *wider = add_item(0, 0, UINT32_MAX, 1);
    wider->group.max_key = 1000;
    take();
    assert_int_equal(wider->slice.queries, WIDTH);
}

static void a_batch_that_overran_goes_on_in_smaller_ones(void **state)
{
    (void)state;
    run_for(1, 0);
    struct work_item *costly = add_item(0, 0, UINT32_MAX, 1);
    take();
    assert_int_equal(costly->slice.queries, 8 * WIDTH);
    assert_false(batcher_has_overrun(&fixture.plan, 200 * MILLISECOND, 0));
    assert_true(batcher_has_overrun(&fixture.plan, 201 * MILLISECOND, 0));
    assert_false(batcher_has_overrun(&fixture.plan, 201 * MILLISECOND, 1));
    batcher_preempt(&fixture.plan);
    assert_int_equal(run_for(1, 50 * MILLISECOND), WIDTH); /* and so do others like it */

    assert_int_equal(run_again(costly, 50 * MILLISECOND), WIDTH);
    assert_int_equal(run_again(costly, SECOND), 2 * WIDTH);
    assert_int_equal(run_again(costly, SECOND), 2 * WIDTH / 10);
    assert_int_equal(run_again(costly, SECOND), 1);
    assert_false(
        batcher_has_overrun(&fixture.plan, SECOND, 0)); /* no smaller one would be quicker */
}

static void waiting_for_others_does_not_keep_a_batch_small(void **state)
{
    (void)state;
    for (uint32_t batch_size = WIDTH; batch_size <= 4 * WIDTH; batch_size *= 2) {
        struct work_item *item = add_item(0, 0, UINT32_MAX, 1);
        take();
        assert_int_equal(item->slice.queries, batch_size);
        fixture.plan.took_one_slice = true;
        learn(SECOND);
    }
}

static void only_another_clients_wait_counts(void **state)
{
    (void)state;
    add_item(0, 0, UINT32_MAX, 1);
    add_item(0, 0, BULK, 1);
    take();
    fixture.now += SECOND;
    assert_false(batcher_is_blocking(&fixture.batcher, &fixture.plan, fixture.now));
    add_item(1, 1, BULK, 1);
    assert_false(batcher_is_blocking(&fixture.batcher, &fixture.plan, fixture.now));
    assert_true(
        batcher_is_blocking(&fixture.batcher, &fixture.plan, fixture.now + 51 * MILLISECOND));
}

static void queries_that_all_read_the_same_leaves_stay_together(void **state)
{
    (void)state;
    fixture.tree.prune_stats.leaves = fixture.tree.shape.leaves;
    run_for(1, 100 * SECOND);
    assert_int_equal(run_for(1, 100 * SECOND), JOB_SIZE);
    assert_false(batcher_has_overrun(&fixture.plan, SECOND, 0));
}

static void a_costly_small_search_is_parted_from_others_and_then_is_bulk(void **state)
{
    (void)state;
    struct work_item *lone = add_item(0, 0, 1, 1), *costly = add_item(1, 0, 10, 1);
    take();
    assert_int_equal(fixture.batch.used.groups, 2);
    assert_true(batcher_is_blocking(&fixture.batcher, &fixture.plan, fixture.now));
    assert_true(batcher_has_overrun(&fixture.plan, SECOND, 0));
    batcher_preempt(&fixture.plan);

    resume(lone);
    resume(costly);
    take();
    assert_true(!lone->waiting && costly->waiting);
    struct work_item *newcomer = add_item(2, 0, 1, 1);
    take();
    assert_true(!costly->waiting && newcomer->waiting);
    assert_true(batcher_has_overrun(&fixture.plan, SECOND, 0));
    batcher_preempt(&fixture.plan);

    resume(costly);
    assert_true(costly->priority == PRIORITY_BULK && lone->priority == PRIORITY_SMALL);
}

static void slices_are_short_beside_small_searches_and_for_costly_ones(void **state)
{
    (void)state;
    run_for(1, 0);
    assert_false(batcher_wants_low_latency(&fixture.batcher, &fixture.plan, 0, fixture.now));
    assert_true(batcher_wants_low_latency(&fixture.batcher, &fixture.plan, SECOND, fixture.now));
    add_item(1, 0, 1, 1);
    assert_true(
        batcher_wants_low_latency(&fixture.batcher, &fixture.plan, 0, fixture.now + SECOND));
    assert_false(
        batcher_wants_low_latency(&fixture.batcher, &fixture.plan, 0, fixture.now + 3 * SECOND));
}

static void a_batch_never_overflows(void **state)
{
    (void)state;
    assert_int_equal(run_for(1000, 0), 20);
    for (size_t i = 0; i < COUNT(fixture.groups) + 1; i++)
        add_item(1, 0, 1, 1);
    take();
    assert_int_equal(fixture.batch.used.groups, COUNT(fixture.groups));
    take();
    assert_int_equal(fixture.batch.used.groups, 1);
    assert_false(is_ready());
}

static void small_searches_go_first(void **state)
{
    (void)state;
    struct work_item *bulk = add_item(0, 0, BULK, 1), *next_bulk = add_item(0, 0, BULK, 1);
    add_item(1, 1, 1, 1);
    assert_int_equal(take(), 1);
    assert_int_equal(take(), 0);
    assert_int_equal(bulk->slice.queries, LEAST);

    /* Even its own client's bulk, on the same index, neither holds it back nor joins it. */
    add_item(0, 0, 3, 1);
    take();
    assert_int_equal(fixture.batch.used.queries, 3);
    assert_true(next_bulk->waiting);
}

static void bulk_always_leaves_a_slot(void **state)
{
    (void)state;
    struct batch_plan plans[BULK_SLOTS];
    for (int i = 0; i < BULK_SLOTS + 1; i++)
        add_item(0, 0, BULK, 1);
    for (int i = 0; i < BULK_SLOTS; i++)
        start(&plans[i]);
    batcher_finish(&fixture.batcher, &plans[0], fixture.now);
    assert_false(is_ready());
    batcher_free_slot(&fixture.batcher, &plans[0]);
    assert_true(is_ready());
}

static void bulk_yields_the_device_while_small_searches_are_about(void **state)
{
    (void)state;
    struct batch_plan plans[3];
    add_item(1, 0, 1, 1);
    take();
    for (int i = 0; i < 4; i++)
        add_item(0, 0, BULK, 1);
    start(&plans[0]);
    start(&plans[1]);
    assert_false(is_ready());

    add_item(1, 0, 1, 1);
    take();
    assert_int_equal(fixture.batch.used.queries, 1);
    assert_false(is_ready());
    batcher_finish(&fixture.batcher, &plans[0], fixture.now);
    start(&plans[2]);
    batcher_free_slot(&fixture.batcher, &plans[0]);
    assert_false(is_ready());

    fixture.now += 10 * SECOND;
    start(&plans[0]);
    assert_int_equal(fixture.batch.used.queries, WIDTH);
}

static void a_flood_of_small_searches_starves_no_bulk(void **state)
{
    for (int index = 0; index < 2; index++) {
        set_up(state);
        for (size_t i = 0; i < 4 * COUNT(fixture.groups); i++)
            add_item(1, index, 1, 1);
        add_item(0, 0, BULK, 1);
        add_item(0, 0, BULK, 1);
        for (int turn = 0; turn < 4; turn++) {
            take();
            assert_int_equal(fixture.plan.priority == PRIORITY_BULK, turn % 2);
        }
    }
}

static void bulk_jobs_take_turns_between_small_searches(void **state)
{
    (void)state;
    add_item(0, 0, BULK, 1);
    add_item(0, 0, BULK, 1);
    struct work_item *other = add_item(1, 1, BULK, 1);
    for (int turn = 0; turn < 4; turn++) {
        add_item(2, 0, 1, 1);
        take();
    }
    assert_int_equal(other->slice.queries, LEAST);
}

static void short_batches_have_a_size_of_their_own(void **state)
{
    (void)state;
    run_for(1, 0);
    add_item(1, 1, 1, 1);
    take();
    uint64_t time = fixture.batcher.devices[0].low_latency.time;
    assert_int_equal(run_for(1, time / 4), LEAST);
    assert_int_equal(run_for(1, time / 4), 2 * LEAST);
    assert_int_equal(run_for(1, time), 4 * LEAST);
    assert_int_equal(run_for(1, 4 * time), 4 * LEAST);
    assert_int_equal(run_for(1, 100 * MILLISECOND), 2 * LEAST);
    assert_int_equal(run_for(1, 100 * MILLISECOND), LEAST);

    fixture.now += 10 * SECOND;
    assert_int_equal(run_for(1, 0), 8 * WIDTH);
}

static void a_delayed_small_batch_says_nothing_of_bulk(void **state)
{
    (void)state;
    uint64_t time = fixture.batcher.devices[0].low_latency.time;
    for (uint32_t expected = LEAST; expected <= 4 * LEAST; expected *= 2) {
        add_item(1, 0, 1, 1);
        take();
        learn(4 * time);
        assert_int_equal(run_for(1, time / 4), expected);
    }
}

static void a_cpu_is_kept_full_even_at_low_latency(void **state)
{
    (void)state;
    fixture.engine.devices[0].gpu = false;
    batcher_init(&fixture.batcher, &fixture.monitor, true);
    add_item(1, 1, 1, 1);
    take();
    run_for(1, 100 * MILLISECOND);
    assert_int_equal(run_for(1, 100 * MILLISECOND), WIDTH);
    assert_true(fixture.plan.limits.low_latency);
}

static void only_a_small_search_starts_low_latency(void **state)
{
    (void)state;
    struct work_item *deep = add_item(1, 0, 100, 1000);
    take();
    assert_int_equal(deep->priority, PRIORITY_BULK);

    deep->resumed = true;
    deep->queries = 1;
    batcher_add(&fixture.batcher, deep, fixture.now);
    take();
    add_item(1, 0, 5, 1000); /* the odd end of its job */
    take();
    assert_int_equal(deep->priority, PRIORITY_BULK);
    run_for(1, 0);
    assert_false(fixture.plan.limits.low_latency);

    add_item(1, 0, 5, 1000);
    take();
    run_for(1, 0);
    assert_true(fixture.plan.limits.low_latency);
}

static void without_coalescing_each_goes_alone(void **state)
{
    (void)state;
    fixture.batcher.coalesce = false;
    add_item(0, 0, BULK, 1);
    add_item(1, 0, 1, 1);
    add_item(1, 0, 1, 1);
    add_item(2, 0, 1, 1);
    for (int turn = 0; turn < 4; turn++) {
        take();
        assert_int_equal(fixture.batch.used.groups, 1);
    }
    assert_false(is_ready());
}

/* ---- Two devices ---- */

/* Starts a batch of a new item, and returns its device. */
static unsigned launch(struct batch_plan *plan, int index, uint32_t queries)
{
    add_item(0, index, queries, 1);
    start(plan);
    return plan->device;
}

static void end(struct batch_plan *plan, uint64_t elapsed)
{
    plan->elapsed = elapsed;
    batcher_finish(&fixture.batcher, plan, fixture.now);
    batcher_free_slot(&fixture.batcher, plan);
}

/* Eight chunks, with so many cache entries on each device. */
static void cut(struct index *index, uint32_t cache_entries)
{
    fixture.tree.shape = tree_reshape(&fixture.tree.shape, 8 * 1024 * LEAF);
    index->placement = (struct placement){.devices = 0x3,
                                          .chunks = 8,
                                          .chunk_leaves = 1024,
                                          .cache_entries = {cache_entries, cache_entries}};
}

static void each_batch_goes_to_the_freer_device(void **state)
{
    (void)state;
    struct batch_plan *plans = fixture.plans;
    for (unsigned nth = 0; nth < 4; nth++)
        assert_int_equal(launch(&plans[nth], 0, 1), nth % 2);
    end(&plans[1], MILLISECOND);
    assert_int_equal(launch(&plans[1], 0, 1), 1);
    end(&plans[0], MILLISECOND);
    assert_int_equal(launch(&plans[0], 0, 1), 0);
}

static void only_a_device_that_has_the_index_and_the_op_serves(void **state)
{
    (void)state;
    fixture.indexes[1].placement.devices = 0x2;
    add_item(0, 0, BULK, 1);
    add_item(1, 1, 1, 1);
    assert_int_equal(ready_devices(), 0x3);
    assert_int_equal(take(), 0); /* the small one is not this device's to prefer */
    assert_int_equal(take(), 1);
    assert_int_equal(fixture.plan.device, 1);

    fixture.has_range_ops = 0x2;
    add_item(0, 0, 1, 1)->op = &range_count_op;
    assert_int_equal(ready_devices(), 0x2);
    fixture.has_range_ops = 0x3;
    assert_int_equal(ready_devices(), 0x1);
    fixture.monitor.healths[0].is_failing = true;
    assert_int_equal(ready_devices(), 0x2);
}

static void a_slow_device_does_not_hold_back_a_fast_one(void **state)
{
    (void)state;
    struct batch_plan slow, fast[BULK_SLOTS];
    assert_int_equal(launch(&slow, 0, BULK), 0);
    for (int turn = 0; turn < 5; turn++) {
        assert_int_equal(launch(fast, 0, BULK), 1);
        end(fast, MILLISECOND);
    }
    end(&slow, 100 * MILLISECOND);

    /* Now that it is known to be slow, a batch would rather wait for the other. */
    for (int nth = 0; nth < BULK_SLOTS; nth++)
        assert_int_equal(launch(&fast[nth], 0, BULK), 1);
    add_item(0, 0, BULK, 1);
    assert_false(is_ready());
    fixture.now += 5 * SECOND;
    assert_int_equal(ready_devices(), 0x1);
}

static void each_device_has_a_batch_size_of_its_own(void **state)
{
    (void)state;
    fixture.monitor.alive = 0x2;
    run_for(1, 0);
    assert_int_equal(run_for(1, 0), 8 * WIDTH);
    fixture.monitor.alive = 0x1;
    assert_int_equal(run_for(1, 0), WIDTH);
}

static void each_device_keeps_its_own_slot_from_bulk(void **state)
{
    (void)state;
    struct batch_plan *plans = fixture.plans;
    for (unsigned nth = 0; nth < COUNT(fixture.plans); nth++)
        assert_int_equal(launch(&plans[nth], 0, BULK), nth % 2);
    add_item(0, 0, BULK, 1);
    assert_false(is_ready());
    end(&plans[1], MILLISECOND);
    assert_int_equal(ready_devices(), 0x2);
}

static void an_item_for_a_full_device_holds_up_no_other(void **state)
{
    (void)state;
    fixture.indexes[0].placement.devices = 0x1;
    for (unsigned nth = 0; nth < BULK_SLOTS; nth++)
        launch(&fixture.plans[nth], 0, BULK);
    struct work_item *stuck = add_item(0, 0, BULK, 1);
    add_item(1, 0, BULK, 1);
    add_item(2, 1, BULK, 1);
    assert_true(take() == 1 && fixture.plan.device == 1);
    assert_true(stuck->waiting && !is_ready());
}

static void streamed_searches_are_bulk(void **state)
{
    (void)state;
    cut(&fixture.indexes[0], 4);
    add_item(1, 0, 1, 1);
    take();
    assert_true(fixture.plan.priority == PRIORITY_SMALL && fixture.plan.active == 0x3);

    fixture.monitor.alive = 0x2; /* which has too few cache entries alone */
    add_item(1, 0, 1, 1);
    take();
    assert_true(fixture.plan.priority == PRIORITY_BULK && fixture.plan.active == 0x2);
}

static void a_batch_in_chunks_may_take_longer_for_each_chunk(void **state)
{
    (void)state;
    cut(&fixture.indexes[0], 4);
    uint32_t sizes[3];
    for (size_t nth = 0; nth < COUNT(sizes); nth++) {
        struct work_item *item = add_item(0, 0, UINT32_MAX, 1);
        take();
        batcher_learn(&fixture.plan, SECOND, nth == 0 ? 1000 : 10);
        sizes[nth] = item->slice.queries;
    }
    assert_true(sizes[1] == 8 * sizes[0] && sizes[2] < sizes[1] / 4);
}

static void streaming_leaves_a_slot_for_other_bulk(void **state)
{
    (void)state;
    cut(&fixture.indexes[0], 4);
    fixture.monitor.alive = 0x1;
    struct batch_plan *plans = fixture.plans;
    for (unsigned nth = 0; nth < BULK_SLOTS; nth++)
        launch(&plans[nth], 0, BULK);
    add_item(1, 1, BULK, 1);
    add_item(2, 0, BULK, 1);
    end(&plans[0], SECOND);
    assert_int_equal(take(), 1);

    /* Its next slice has yet to come back from the loop. */
    assert_false(is_ready());
    add_item(1, 1, BULK, 1);
    assert_int_equal(take(), 1);
    fixture.now += 2 * SECOND;
    assert_int_equal(take(), 0);
}

static uint64_t delay(void)
{
    require(ready_devices() == 0x1);
    return batcher_delay(&fixture.batcher, 0, fixture.now);
}

static void a_streamed_job_waits_for_its_other_requests(void **state)
{
    (void)state;
    cut(&fixture.indexes[0], 4);
    fixture.monitor.alive = 0x1;
    launch(&fixture.plan, 0, BULK);
    end(&fixture.plan, 80 * MILLISECOND);
    add_item(0, 0, BULK, 1);
    assert_int_equal(delay(), 10 * MILLISECOND);
    fixture.now += 4 * MILLISECOND;
    struct work_item *later = add_item(0, 0, BULK, 1);
    assert_int_equal(delay(), 6 * MILLISECOND);
    fixture.now += 7 * MILLISECOND;
    assert_int_equal(delay(), 0);

    batcher_remove(later);
    start(&fixture.plan);
    end(&fixture.plan, 60 * SECOND);
    add_item(0, 0, BULK, 1);
    assert_int_equal(delay(), 50 * MILLISECOND);
}

static void replacing_a_request_does_not_prolong_the_delay(void **state)
{
    (void)state;
    cut(&fixture.indexes[0], 4);
    fixture.monitor.alive = 0x1;
    launch(&fixture.plan, 0, BULK);
    end(&fixture.plan, 80 * MILLISECOND);
    struct work_item *first = add_item(0, 0, BULK, 1);
    assert_int_equal(delay(), 10 * MILLISECOND);
    fixture.now += 7 * MILLISECOND;
    add_item(0, 0, BULK, 1);
    batcher_remove(first);
    assert_int_equal(delay(), 3 * MILLISECOND);
}

static void only_a_large_batch_that_succeeds_sets_the_delay(void **state)
{
    (void)state;
    cut(&fixture.indexes[0], 4);
    fixture.monitor.alive = 0x1;
    launch(&fixture.plan, 0, BULK);
    end(&fixture.plan, 80 * MILLISECOND);
    launch(&fixture.plan, 0, 1);
    end(&fixture.plan, MILLISECOND);
    launch(&fixture.plan, 0, BULK);
    end(&fixture.plan, 0);
    add_item(0, 0, BULK, 1);
    assert_int_equal(delay(), 10 * MILLISECOND);
}

static void nothing_else_is_delayed(void **state)
{
    (void)state;
    cut(&fixture.indexes[0], 4);
    fixture.monitor.alive = 0x1;
    for (int index = 0; index < 2; index++) {
        launch(&fixture.plan, index, BULK);
        end(&fixture.plan, SECOND);
    }
    struct work_item *few = add_item(0, 0, 1, 1);
    assert_int_equal(delay(), 0);
    batcher_remove(few);
    struct work_item *whole = add_item(0, 1, BULK, 1);
    assert_int_equal(delay(), 0);
    batcher_remove(whole);

    struct work_item *streamed = add_item(0, 0, BULK, 1);
    streamed->resumed = true;
    assert_int_equal(delay(), 0);
    streamed->resumed = false;
    streamed->op = &histogram_op;
    assert_int_equal(delay(), 0);
    streamed->op = &knn_op;
    fixture.batcher.coalesce = false;
    assert_int_equal(delay(), 0);
    fixture.batcher.coalesce = true;
    assert_true(delay() > 0);
    whole = add_item(1, 1, BULK, 1);
    assert_int_equal(delay(), 0); /* other bulk is waiting */
    batcher_remove(whole);
    add_item(1, 1, 1, 1);
    assert_int_equal(delay(), 0); /* a small search is waiting */
}

static void an_item_without_a_device_is_returned_alone(void **state)
{
    (void)state;
    fixture.indexes[0].placement.devices = 0x1;
    struct work_item *stranded = add_item(0, 0, BULK, 1), *next = add_item(0, 0, BULK, 1);
    add_item(0, 1, BULK, 1);
    fixture.monitor.alive = 0x2;
    struct batch_plan plan;
    assert_int_equal(start(&plan), 0);
    assert_true(plan.device == 1 && plan.batch == NULL);
    assert_true(plan.items.next == &stranded->link && stranded->link.next == &plan.items);
    assert_true(!stranded->waiting && next->waiting);
    end(&plan, 0);

    assert_int_equal(take(), 0);
    assert_int_equal(take(), 1);
    assert_non_null(fixture.plan.batch);
    const struct device_queue *queue = &fixture.batcher.devices[1];
    assert_true(fixture.batcher.loads[1] == 0 && queue->bulk_slots == 0 &&
                queue->bulk_batches == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(any_mix_of_k_shares_a_batch, set_up),
        cmocka_unit_test_setup(ops_take_turns, set_up),
        cmocka_unit_test_setup(lists_and_edges_take_the_room_that_they_need, set_up),
        cmocka_unit_test_setup(long_lists_are_bulk_however_few, set_up),
        cmocka_unit_test_setup(counts_are_bulk_until_known_to_be_quick, set_up),
        cmocka_unit_test_setup(clients_take_turns, set_up),
        cmocka_unit_test_setup(batch_sizes_follow_the_devices_speed, set_up),
        cmocka_unit_test_setup(quick_queries_do_not_vouch_for_others, set_up),
        cmocka_unit_test_setup(a_batch_that_overran_goes_on_in_smaller_ones, set_up),
        cmocka_unit_test_setup(waiting_for_others_does_not_keep_a_batch_small, set_up),
        cmocka_unit_test_setup(queries_that_all_read_the_same_leaves_stay_together, set_up),
        cmocka_unit_test_setup(slices_are_short_beside_small_searches_and_for_costly_ones, set_up),
        cmocka_unit_test_setup(only_another_clients_wait_counts, set_up),
        cmocka_unit_test_setup(a_costly_small_search_is_parted_from_others_and_then_is_bulk,
                               set_up),
        cmocka_unit_test_setup(a_batch_never_overflows, set_up),
        cmocka_unit_test_setup(small_searches_go_first, set_up),
        cmocka_unit_test_setup(bulk_always_leaves_a_slot, set_up),
        cmocka_unit_test_setup(bulk_yields_the_device_while_small_searches_are_about, set_up),
        cmocka_unit_test_setup(a_flood_of_small_searches_starves_no_bulk, set_up),
        cmocka_unit_test_setup(bulk_jobs_take_turns_between_small_searches, set_up),
        cmocka_unit_test_setup(short_batches_have_a_size_of_their_own, set_up),
        cmocka_unit_test_setup(a_delayed_small_batch_says_nothing_of_bulk, set_up),
        cmocka_unit_test_setup(a_cpu_is_kept_full_even_at_low_latency, set_up),
        cmocka_unit_test_setup(only_a_small_search_starts_low_latency, set_up),
        cmocka_unit_test_setup(without_coalescing_each_goes_alone, set_up),
        cmocka_unit_test_setup(each_batch_goes_to_the_freer_device, set_up_two),
        cmocka_unit_test_setup(only_a_device_that_has_the_index_and_the_op_serves, set_up_two),
        cmocka_unit_test_setup(a_slow_device_does_not_hold_back_a_fast_one, set_up_two),
        cmocka_unit_test_setup(each_device_has_a_batch_size_of_its_own, set_up_two),
        cmocka_unit_test_setup(each_device_keeps_its_own_slot_from_bulk, set_up_two),
        cmocka_unit_test_setup(an_item_for_a_full_device_holds_up_no_other, set_up_two),
        cmocka_unit_test_setup(streamed_searches_are_bulk, set_up_two),
        cmocka_unit_test_setup(a_batch_in_chunks_may_take_longer_for_each_chunk, set_up_two),
        cmocka_unit_test_setup(streaming_leaves_a_slot_for_other_bulk, set_up_two),
        cmocka_unit_test_setup(a_streamed_job_waits_for_its_other_requests, set_up_two),
        cmocka_unit_test_setup(replacing_a_request_does_not_prolong_the_delay, set_up_two),
        cmocka_unit_test_setup(only_a_large_batch_that_succeeds_sets_the_delay, set_up_two),
        cmocka_unit_test_setup(nothing_else_is_delayed, set_up_two),
        cmocka_unit_test_setup(an_item_without_a_device_is_returned_alone, set_up_two),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
