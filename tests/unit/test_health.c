/* When a device is given up, on a fake clock. */
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/clock.h"
#include "daemon/core/scheduler/device_monitor.h"

#define PATROL (250 * MILLISECOND)
#define TIMEOUT (60 * SECOND)
#define PATIENCE (10 * SECOND)
#define FOREVER (600 * SECOND)

static const struct error broken = {ERROR_DEVICE, "broken"};
static struct health health;
static uint64_t time_now;
static bool probes_pass;

static uint64_t now(void)
{
    return time_now;
}

static bool probe(struct engine *engine, unsigned device, struct error *error)
{
    (void)engine, (void)device;
    *error = broken;
    return probes_pass;
}

static int start(void **state)
{
    static struct engine engine = {.probe = probe};
    (void)state;
    time_now = SECOND;
    probes_pass = true;
    return !health_init(&health, &engine, 0, now, &(struct health_options){.timeout = TIMEOUT});
}

static int stop(void **state)
{
    (void)state;
    health_clear(&health);
    return 0;
}

static void batch(const struct error *error)
{
    health_begin(&health, 0, time_now);
    health_record(&health, time_now, error);
    health_end(&health, 0);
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

/* Does the work before each patrol. Returns how long the device lasts, up to FOREVER. */
static uint64_t lifetime(void (*work)(void))
{
    uint64_t first = time_now;
    for (; time_now - first < FOREVER; time_now += PATROL) {
        work();
        enum health_state state = health_examine(&health);
        while (health.busy_since[ENGINE_SLOTS] != NEVER)
            sched_yield();
        if (state == HEALTH_LOST)
            break;
    }
    return time_now - first;
}

static void a_device_that_fails_everything_is_lost(void **state)
{
    (void)state;
    probes_pass = false;
    assert_int_equal(lifetime(fail_one), PATIENCE);
}

static void successes_between_patrols_count(void **state)
{
    (void)state;
    probes_pass = false;
    assert_int_equal(lifetime(pass_one_and_fail_one), FOREVER);
}

static void good_probes_excuse_only_99_failed_batches(void **state)
{
    (void)state;
    assert_int_equal(lifetime(fail_one), 99 * PATROL);
}

static void other_batches_do_not_excuse_one_that_hangs(void **state)
{
    (void)state;
    health_begin(&health, 1, time_now);
    assert_int_equal(lifetime(pass_one), TIMEOUT + PATIENCE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_device_that_fails_everything_is_lost),
        TEST(successes_between_patrols_count),
        TEST(good_probes_excuse_only_99_failed_batches),
        TEST(other_batches_do_not_excuse_one_that_hangs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
