#include "daemon/server/net/watchdog.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

#define TICK_INTERVAL (250 * MILLISECOND)
#define PING_INTERVAL SECOND
/* So that systemd still hears from us if an answer is missed. */
#define PINGS_PER_TIMEOUT 4

void watchdog_init(struct watchdog *watchdog, struct core *core, struct loops *loops,
                   struct server_status *status)
{
    *watchdog = (struct watchdog){core, loops, status, .ping_interval = PING_INTERVAL};
    status->last_ping = core->now();
    uint64_t microseconds;
    watchdog->is_supervised = sd_watchdog_enabled(0, &microseconds) > 0;
    if (watchdog->is_supervised)
        watchdog->ping_interval =
            MIN(PING_INTERVAL, microseconds * MICROSECOND / PINGS_PER_TIMEOUT);
}

uint64_t watchdog_interval(const struct watchdog *watchdog)
{
    return MIN(TICK_INTERVAL, watchdog->ping_interval);
}

static void ping_loops(struct watchdog *watchdog)
{
    uint64_t now = watchdog->core->now();
    if (now + watchdog_interval(watchdog) / 2 < watchdog->next_ping)
        return;
    watchdog->next_ping = now + watchdog->ping_interval;
    if (!loops_ping(watchdog->loops))
        return;
    watchdog->status->last_ping = now;
    if (watchdog->is_supervised)
        sd_notify(0, "WATCHDOG=1");
}

bool watchdog_tick(struct watchdog *watchdog)
{
    static const struct error hung = {ERROR_DEVICE, "the device has hung (--device-timeout)"};
    static const struct error lost = {ERROR_DEVICE, "the device has failed for good"};
    if (watchdog->is_probed || watchdog->is_supervised)
        ping_loops(watchdog);
    if (watchdog->health == HEALTH_LOST)
        return false;

    device_set newly_hung;
    enum health_state health = monitor_examine(&watchdog->core->monitor, &newly_hung);
    if (health != watchdog->health)
        loops_set_outage(watchdog->loops, health == HEALTH_HUNG   ? &hung
                                          : health == HEALTH_LOST ? &lost
                                                                  : NULL);
    work_queue_wake(&watchdog->core->queue); /* after this, hung devices take no batches */
    if (newly_hung != 0)
        loops_give_up_on(watchdog->loops, newly_hung);
    watchdog->health = health;
    return health != HEALTH_LOST;
}

static _Atomic uint64_t exit_deadline = NEVER; /* by the run clock */

static void on_alarm(int number)
{
    static const char message[] = "error: gave up waiting for the device\n";
    (void)number;
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it only reads a clock and atomics */
    uint64_t now = run_clock_now();
    if (now < exit_deadline) { /* alarm() counted a pause */
        alarm((unsigned)howmany(exit_deadline - now, SECOND));
        return;
    }
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILURE);
}

void watchdog_limit_exit(const struct watchdog *watchdog)
{
    bool is_stuck = monitor_is_stuck(&watchdog->core->monitor);
    uint64_t wait = is_stuck ? SECOND : watchdog->core->options.health.timeout;
    uint64_t deadline = clock_after(run_clock_now(), wait);
    if (deadline >= exit_deadline)
        return;
    exit_deadline = deadline;
    signal(SIGALRM, on_alarm);
    alarm((unsigned)howmany(wait, SECOND));
}
