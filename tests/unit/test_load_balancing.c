/* Which device gets a batch, on a fake clock. */
#include "tests/testing.h"

#include "base/clock.h"
#include "daemon/core/scheduler/estimates.h"

#define WORKLOAD 7
#define ALL 0x7

static struct engine engine;
static struct device_costs costs;
static uint64_t now;

static int set_up(void **state)
{
    (void)state;
    engine = (struct engine){.device_count = 3};
    EACH_DEVICE (device, ALL)
        engine.devices[device].scan_rate = 1;
    costs = (struct device_costs){0};
    now = SECOND;
    return 0;
}

static void note(unsigned device, uint64_t elapsed)
{
    device_costs_record(&costs, device, WORKLOAD, (double)elapsed, elapsed, now);
}

/* Returns the devices that get so many batches, none of which ends, as digits. */
static const char *assign(device_set candidates, size_t batches)
{
    static char order[16];
    unsigned loads[MAX_DEVICES] = {0};
    require(batches < sizeof order);
    for (size_t nth = 0; nth < batches; nth++) {
        unsigned device = choose_device(&engine, &costs, WORKLOAD, candidates, loads, now);
        loads[device]++;
        order[nth] = (char)('0' + device);
    }
    order[batches] = '\0';
    return order;
}

static void equal_devices_share(void **state)
{
    (void)state;
    assert_string_equal(assign(ALL, 6), "012012");
    assert_string_equal(assign(0x6, 4), "1212");
    assert_string_equal(assign(0x4, 2), "22");
    EACH_DEVICE (device, ALL)
        note(device, MILLISECOND - device * MICROSECOND);
    assert_string_equal(assign(ALL, 6), "210210");
}

static void scan_rates_decide_until_both_are_timed(void **state)
{
    (void)state;
    engine.devices[1].scan_rate = 2.4;
    assert_string_equal(assign(0x3, 7), "1101101");
    note(1, 100 * MILLISECOND);
    assert_string_equal(assign(0x3, 7), "1101101");
    note(0, MILLISECOND);
    assert_string_equal(assign(0x3, 4), "0000");
}

static void another_workload_says_nothing(void **state)
{
    (void)state;
    note(1, MILLISECOND);
    device_costs_record(&costs, 0, WORKLOAD + COST_ENTRIES, SECOND, SECOND, now);
    assert_string_equal(assign(0x3, 4), "0101");
}

static void a_slow_device_stands_by_until_its_next_trial(void **state)
{
    static const struct {
        uint64_t elapsed, wait;
    } cases[] = {{6 * MILLISECOND, SECOND}, {SECOND, 50 * SECOND}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        set_up(state);
        note(1, MILLISECOND);
        for (int trial = 0; trial < 2; trial++) {
            note(0, cases[i].elapsed);
            now += cases[i].wait - 1;
            assert_string_equal(assign(0x3, ENGINE_SLOTS + 1), "11111");
            now++;
            assert_string_equal(assign(0x3, 4), "0101");
        }
    }
}

static void one_slow_batch_idles_no_device(void **state)
{
    (void)state;
    note(0, MILLISECOND);
    note(1, MILLISECOND);
    note(1, SECOND);
    assert_string_equal(assign(0x3, 4), "0010");
    note(1, SECOND);
    note(1, SECOND);
    assert_string_equal(assign(0x3, 4), "0000");
    note(1, MILLISECOND);
    assert_string_equal(assign(0x3, 4), "0101");
}

#define TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(equal_devices_share),
        TEST(scan_rates_decide_until_both_are_timed),
        TEST(another_workload_says_nothing),
        TEST(a_slow_device_stands_by_until_its_next_trial),
        TEST(one_slow_batch_idles_no_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
