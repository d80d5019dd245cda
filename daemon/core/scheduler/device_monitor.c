#include "daemon/core/scheduler/device_monitor.h"

#include <pthread.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"

#define PROBE ENGINE_SLOTS
/* A driver that resets its GPU is back within this. Most failures last as long as the process. */
#define MAX_RECOVERY_TIME (10 * SECOND)
/* A device that passes this many probes, and fails the batch after each, is no use either. */
#define MAX_RELAPSES 100

/* ---- One device ---- */

void health_begin(struct health *health, unsigned slot, uint64_t now)
{
    atomic_store_explicit(&health->busy_since[slot], now, memory_order_relaxed);
}

void health_end(struct health *health, unsigned slot)
{
    atomic_store_explicit(&health->busy_since[slot], NEVER, memory_order_release);
}

/* Returns whether the device was failing before. */
static bool record_outcome(struct health *health, uint64_t now, bool ok)
{
    bool was_failing = atomic_exchange(&health->is_failing, !ok);
    if (ok)
        atomic_store_explicit(&health->last_success, now, memory_order_relaxed);
    return was_failing;
}

void health_record(struct health *health, uint64_t now, const struct error *error)
{
    bool was_failing = record_outcome(health, now, error == NULL);
    if (error == NULL)
        atomic_store_explicit(&health->relapses, 0, memory_order_relaxed);
    else if (error->code == ERROR_DEVICE && !was_failing)
        health->relapses++;
}

bool health_is_busy(const struct health *health)
{
    bool busy = false;
    for (unsigned slot = 0; slot < ENGINE_SLOTS; slot++)
        busy |= health->busy_since[slot] != NEVER;
    return busy;
}

static void probe(struct job *job)
{
    struct health *health = CONTAINER_OF(job, struct health, probe);
    struct error error;
    pthread_setname_np(pthread_self(), "knnd-probe");
    bool ok = health->engine->probe(health->engine, health->device, &error);
    if (!ok && !health->is_failing)
        log_error("device %u: %s", health->device, error.message);
    record_outcome(health, health->now(), ok);
    health_end(health, PROBE);
}

/* Whether any batch or probe has outlasted the timeout. */
static bool health_is_overdue(const struct health *health)
{
    uint64_t now = health->now();
    for (unsigned slot = 0; slot <= PROBE; slot++) {
        if (clock_after(health->busy_since[slot], health->options.timeout) <= now)
            return true;
    }
    return false;
}

enum health_state health_examine(struct health *health)
{
    uint64_t now = health->now();
    enum health_state state = health_is_overdue(health) ? HEALTH_HUNG
                              : health->is_failing      ? HEALTH_FAILING
                                                        : HEALTH_OK;
    bool is_due = state == HEALTH_FAILING ||
                  clock_after(health->last_success, health->options.check_interval) <= now;
    if (is_due && health->busy_since[PROBE] == NEVER) {
        health_begin(health, PROBE, now);
        pool_submit(health->probe_thread, &health->probe);
    }

    health->trouble_since = state == HEALTH_OK ? NEVER : MIN(health->trouble_since, now);
    /* The device may have recovered, and failed again, since the last look. */
    uint64_t last_success = health->last_success;
    if (state == HEALTH_FAILING)
        health->trouble_since = MAX(health->trouble_since, last_success);
    uint64_t end = MIN(clock_after(health->trouble_since, health->options.timeout),
                       clock_after(health->trouble_since, MAX_RECOVERY_TIME));
    return end <= now || health->relapses >= MAX_RELAPSES ? HEALTH_LOST : state;
}

/* ---- All devices ---- */

bool monitor_init(struct device_monitor *monitor, struct engine *engine, uint64_t (*now)(void),
                  const struct health_options *options)
{
    *monitor = (struct device_monitor){.engine = engine, .alive = engine_devices(engine)};
    bool ok = true;
    EACH_DEVICE (device, engine_devices(engine)) {
        struct health *health = &monitor->healths[device];
        *health = (struct health){engine,
                                  device,
                                  now,
                                  *options,
                                  .probe_thread = pool_create(1),
                                  .probe.run = probe,
                                  .last_success = now(),
                                  .trouble_since = NEVER};
        for (unsigned slot = 0; slot <= PROBE; slot++)
            health->busy_since[slot] = NEVER;
        ok &= health->probe_thread != NULL;
    }
    return ok;
}

void monitor_clear(struct device_monitor *monitor)
{
    EACH_DEVICE (device, engine_devices(monitor->engine))
        pool_finish(monitor->healths[device].probe_thread);
}

device_set monitor_healthy(const struct device_monitor *monitor)
{
    device_set healthy = 0;
    EACH_DEVICE (device, monitor->alive)
        healthy |= monitor->healths[device].is_failing ? 0 : device_bit(device);
    return healthy;
}

device_set monitor_alive(const struct device_monitor *monitor)
{
    device_set alive = monitor->alive;
    return alive != 0 ? alive : engine_devices(monitor->engine);
}

device_set monitor_usable(const struct device_monitor *monitor, device_set devices)
{
    if (monitor->engine->device_count == 1)
        return devices;
    device_set healthy = devices & monitor_healthy(monitor);
    return healthy != 0 ? healthy : devices & monitor_alive(monitor);
}

static void log_state(const struct device_monitor *monitor, unsigned device,
                      enum health_state state)
{
    const char *name = monitor->engine->devices[device].name;
    if (state == HEALTH_OK)
        log_throttled(LEVEL_INFO, "device %u (%s) answers again", device, name);
    else if (state == HEALTH_HUNG)
        log_error("device %u (%s) has hung (--device-timeout)", device, name);
    else if (state == HEALTH_LOST)
        log_error("device %u (%s) is lost until a restart", device, name);
}

enum health_state monitor_examine(struct device_monitor *monitor, device_set *hung)
{
    enum health_state best = HEALTH_LOST;
    device_set alive = 0;
    *hung = 0;
    EACH_DEVICE (device, engine_devices(monitor->engine)) {
        enum health_state before = monitor->states[device];
        enum health_state state =
            before == HEALTH_LOST ? before : health_examine(&monitor->healths[device]);
        if (state != before)
            log_state(monitor, device, state);
        /* A lost device is watched no longer, so whatever it still has must be given up now. */
        bool is_stuck = state == HEALTH_HUNG ||
                        (state == HEALTH_LOST && health_is_busy(&monitor->healths[device]));
        *hung |= is_stuck && before < HEALTH_HUNG ? device_bit(device) : 0;
        monitor->states[device] = state;
        alive |= state < HEALTH_HUNG ? device_bit(device) : 0;
        best = MIN(best, state);
    }
    monitor->alive = alive;
    return best;
}

bool monitor_is_stuck(const struct device_monitor *monitor)
{
    bool any = monitor->alive == 0;
    EACH_DEVICE (device, engine_devices(monitor->engine))
        any |= health_is_overdue(&monitor->healths[device]);
    return any;
}
