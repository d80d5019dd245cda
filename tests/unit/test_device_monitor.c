/* When a device is given up, and which get work while some fail, on a fake clock. */
#include "tests/testing.h"

#include <sched.h>

#include "base/clock.h"
#include "daemon/core/scheduler/device_monitor.h"

#define TIMEOUT (60 * SECOND)
#define RECOVERY_TIME (10 * SECOND)
#define TICK (250 * MILLISECOND)
#define FOREVER (600 * SECOND)
#define ALL 0x7

static const struct error broken = {ERROR_DEVICE, "broken"};
static struct device_monitor monitor;
static uint64_t time_now;
static device_set failing_probes;
static device_set hung;

static uint64_t now(void)
{
    return time_now;
}

static bool probe(struct engine *engine, unsigned device, struct error *error)
{
    (void)engine;
    *error = broken;
    return (failing_probes & device_bit(device)) == 0;
}

static int start(void **state)
{
    static struct engine engine = {.device_count = 3,
                                   .devices = {{.name = "a"}, {.name = "b"}, {.name = "c"}},
                                   .probe = probe};
    (void)state;
    time_now = SECOND;
    failing_probes = 0;
    return !monitor_init(&monitor, &engine, now, &(struct health_options){.timeout = TIMEOUT});
}

static int stop(void **state)
{
    (void)state;
    monitor_clear(&monitor);
    return 0;
}

/* ---- One device ---- */

static struct health *const health = &monitor.healths[0];

static void batch(const struct error *error)
{
    health_begin(health, 0, time_now);
    health_record(health, time_now, error);
    health_end(health, 0);
}

static void fail_one(void)
{
    batch(&broken);
}

static void pass_one(void)
{
    batch(NULL);
}

static void pass_one_and_fail_one(void)
{
    pass_one();
    fail_one();
}

/* Does the work before each examination. Returns how long the device lasts, up to FOREVER. */
static uint64_t lifetime(void (*work)(void))
{
    uint64_t first = time_now;
    for (; time_now - first < FOREVER; time_now += TICK) {
        work();
        enum health_state state = health_examine(health);
        while (health->busy_since[ENGINE_SLOTS] != NEVER)
            sched_yield();
        if (state == HEALTH_LOST)
            break;
    }
    return time_now - first;
}

static void a_device_that_fails_everything_is_lost(void **state)
{
    (void)state;
    failing_probes = ALL;
    assert_int_equal(lifetime(fail_one), RECOVERY_TIME);
}

static void successes_between_examinations_count(void **state)
{
    (void)state;
    failing_probes = ALL;
    assert_int_equal(lifetime(pass_one_and_fail_one), FOREVER);
}

static void good_probes_excuse_only_99_failed_batches(void **state)
{
    (void)state;
    assert_int_equal(lifetime(fail_one), 99 * TICK);
}

static void other_batches_do_not_excuse_one_that_hangs(void **state)
{
    (void)state;
    health_begin(health, 1, time_now);
    assert_int_equal(lifetime(pass_one), TIMEOUT + RECOVERY_TIME);
}

/* ---- Several devices ---- */

/* Waits for any probes that this starts. */
static enum health_state examine_after(uint64_t time)
{
    time_now += time;
    enum health_state state = monitor_examine(&monitor, &hung);
    EACH_DEVICE (device, ALL) {
        while (monitor.healths[device].busy_since[ENGINE_SLOTS] != NEVER)
            sched_yield();
    }
    return state;
}

static void break_down(unsigned device)
{
    failing_probes |= device_bit(device);
    health_record(&monitor.healths[device], time_now, &broken);
}

static void a_failing_device_gets_only_what_no_other_can_take(void **state)
{
    (void)state;
    assert_int_equal(monitor_usable(&monitor, ALL), ALL);
    break_down(1);
    assert_int_equal(monitor_healthy(&monitor), 0x5);
    assert_int_equal(monitor_usable(&monitor, 0x3), 0x1);
    assert_int_equal(monitor_usable(&monitor, 0x2), 0x2);
    assert_int_equal(examine_after(0), HEALTH_OK);
    assert_int_equal(monitor_healthy(&monitor), 0x5);
    assert_false(monitor_is_stuck(&monitor));

    failing_probes = 0;
    examine_after(SECOND);
    assert_int_equal(monitor_usable(&monitor, ALL), ALL);
}

static void a_lost_device_stays_out(void **state)
{
    (void)state;
    break_down(0);
    examine_after(0);
    assert_int_equal(examine_after(RECOVERY_TIME), HEALTH_OK);
    assert_int_equal(monitor_usable(&monitor, 0x1), 0);
    assert_int_equal(hung, 0);

    failing_probes = 0;
    health_record(&monitor.healths[0], time_now, NULL);
    examine_after(SECOND);
    assert_int_equal(monitor_healthy(&monitor), 0x6);
    assert_int_equal(monitor_usable(&monitor, 0x1), 0);
    assert_false(monitor_is_stuck(&monitor)); /* all its calls have returned */
}

static void the_state_is_that_of_the_best_device(void **state)
{
    (void)state;
    health_begin(&monitor.healths[0], 0, time_now);
    time_now += TIMEOUT - RECOVERY_TIME / 2;
    break_down(1);
    break_down(2);
    assert_int_equal(examine_after(0), HEALTH_OK);
    assert_int_equal(examine_after(RECOVERY_TIME / 2), HEALTH_FAILING);
    assert_int_equal(monitor_usable(&monitor, ALL), 0x6);
    assert_int_equal(examine_after(RECOVERY_TIME / 2), HEALTH_HUNG);
    assert_int_equal(examine_after(RECOVERY_TIME / 2), HEALTH_LOST);
    /* What is already waiting must still find a worker. */
    assert_int_equal(monitor_usable(&monitor, 0x3), 0x3);
    assert_int_equal(monitor_healthy(&monitor), 0);
}

static void each_hang_is_told_once(void **state)
{
    (void)state;
    health_begin(&monitor.healths[0], 2, time_now);
    health_begin(&monitor.healths[1], 0, time_now + 2 * RECOVERY_TIME);
    examine_after(TIMEOUT - 1);
    assert_int_equal(hung, 0);
    assert_int_equal(examine_after(1), HEALTH_OK);
    assert_true(hung == 0x1 && monitor_is_stuck(&monitor));
    assert_int_equal(monitor_usable(&monitor, ALL), 0x6);
    examine_after(RECOVERY_TIME);
    assert_true(hung == 0 && monitor.states[0] == HEALTH_LOST);
    examine_after(RECOVERY_TIME);
    assert_int_equal(hung, 0x2);
}

static void a_hung_device_that_soon_answers_serves_again(void **state)
{
    (void)state;
    health_begin(&monitor.healths[2], 0, time_now);
    examine_after(TIMEOUT);
    assert_int_equal(monitor_usable(&monitor, 0x4), 0);
    health_end(&monitor.healths[2], 0);
    examine_after(RECOVERY_TIME - 1);
    assert_int_equal(monitor_usable(&monitor, ALL), ALL);
    assert_false(monitor_is_stuck(&monitor));
}

static void a_batch_on_a_device_as_it_is_lost_counts_as_hung(void **state)
{
    (void)state;
    break_down(1);
    examine_after(0);
    health_begin(&monitor.healths[1], 0, time_now);
    examine_after(RECOVERY_TIME);
    assert_int_equal(hung, 0x2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_device_that_fails_everything_is_lost),
        TEST(successes_between_examinations_count),
        TEST(good_probes_excuse_only_99_failed_batches),
        TEST(other_batches_do_not_excuse_one_that_hangs),
        TEST(a_failing_device_gets_only_what_no_other_can_take),
        TEST(a_lost_device_stays_out),
        TEST(the_state_is_that_of_the_best_device),
        TEST(each_hang_is_told_once),
        TEST(a_hung_device_that_soon_answers_serves_again),
        TEST(a_batch_on_a_device_as_it_is_lost_counts_as_hung),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
