#include "daemon/net/warden.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

#define PATROL_INTERVAL (250 * MILLISECOND)
#define ROLL_INTERVAL SECOND
/* So that systemd still hears from us if an answer is missed. */
#define ROLLS_PER_WATCHDOG 4

void warden_init(struct warden *warden, struct core *core, struct loops *loops,
                 struct server_status *status)
{
    *warden = (struct warden){core, loops, status, .roll_interval = ROLL_INTERVAL};
    status->last_ping = core->now();
    uint64_t microseconds;
    warden->has_watchdog = sd_watchdog_enabled(0, &microseconds) > 0;
    if (warden->has_watchdog)
        warden->roll_interval = MIN(ROLL_INTERVAL, microseconds * MICROSECOND / ROLLS_PER_WATCHDOG);
}

uint64_t warden_interval(const struct warden *warden)
{
    return MIN(PATROL_INTERVAL, warden->roll_interval);
}

static void call_roll(struct warden *warden)
{
    uint64_t now = warden->core->now();
    if (now + warden_interval(warden) / 2 < warden->next_roll)
        return;
    warden->next_roll = now + warden->roll_interval;
    if (!loops_call_roll(warden->loops))
        return;
    warden->status->last_ping = now;
    if (warden->has_watchdog)
        sd_notify(0, "WATCHDOG=1");
}

bool warden_patrol(struct warden *warden)
{
    static const struct error hung = {ERROR_DEVICE, "the device has hung (--device-timeout)"};
    static const struct error lost = {ERROR_DEVICE, "the device has failed for good"};
    if (warden->is_probed || warden->has_watchdog)
        call_roll(warden);
    if (warden->condition == HEALTH_LOST)
        return false;

    device_set newly_hung;
    enum health_state condition = monitor_examine(&warden->core->monitor, &newly_hung);
    if (condition != warden->condition)
        loops_set_outage(warden->loops, condition == HEALTH_HUNG   ? &hung
                                        : condition == HEALTH_LOST ? &lost
                                                                   : NULL);
    work_queue_wake(&warden->core->queue); /* after this, those take no more batches */
    if (newly_hung != 0)
        loops_give_up_on(warden->loops, newly_hung);
    warden->condition = condition;
    return condition != HEALTH_LOST;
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

void warden_limit_exit(const struct warden *warden)
{
    bool is_stuck = monitor_is_stuck(&warden->core->monitor);
    uint64_t wait = is_stuck ? SECOND : warden->core->options.health.timeout;
    uint64_t deadline = clock_after(run_clock_now(), wait);
    if (deadline >= exit_deadline)
        return;
    exit_deadline = deadline;
    signal(SIGALRM, on_alarm);
    alarm((unsigned)howmany(wait, SECOND));
}
