/* The device monitor knows which devices work. Workers report each batch, one thread examines the
 * evidence a few times a second, and probes fill the gaps, on threads that may hang with their
 * devices. A device that is lost stays out, while the others serve. */
#ifndef DAEMON_CORE_SCHEDULER_DEVICE_MONITOR_H
#define DAEMON_CORE_SCHEDULER_DEVICE_MONITOR_H

#include "base/pool.h"
#include "daemon/engine/engine.h"

enum health_state {
    HEALTH_OK,
    HEALTH_FAILING, /* its latest work failed */
    HEALTH_HUNG,    /* some work is overdue */
    HEALTH_LOST,    /* either, for so long that only a new process can help */
};

/* In nanoseconds, and 0 is never. */
struct health_options {
    uint64_t timeout, check_interval;
};

/* ---- One device ---- */

struct health {
    struct engine *engine;
    unsigned device;
    uint64_t (*now)(void);
    struct health_options options;
    struct pool *probe_thread;
    struct job probe;

    _Atomic uint64_t busy_since[ENGINE_SLOTS + 1]; /* or NEVER; the last is the probe's */
    _Atomic uint64_t last_success;
    atomic_bool is_failing;
    atomic_uint relapses;   /* batches that failed after a good probe, since one succeeded */
    uint64_t trouble_since; /* for the examining thread; or NEVER */
};

/* These bracket each batch. One that makes progress may begin again. */
void health_begin(struct health *health, unsigned slot, uint64_t now);
void health_end(struct health *health, unsigned slot);

/* Records how a batch fared on this device, whichever device's slot it has. The error is NULL if
 * all went well. */
void health_record(struct health *health, uint64_t now, const struct error *error);

/* Whether any slot has a batch. */
bool health_is_busy(const struct health *health);

/* Never blocks. Starts a probe if one is due. */
enum health_state health_examine(struct health *health);

/* ---- All devices ---- */

struct device_monitor {
    struct engine *engine;
    _Atomic device_set alive; /* neither hung nor lost, when they were last examined */
    struct health healths[MAX_DEVICES];
    enum health_state states[MAX_DEVICES]; /* for the examining thread */
};

/* Returns false if threads are short. The monitor must be cleared even so, which waits for any
 * probes. */
bool monitor_init(struct device_monitor *monitor, struct engine *engine, uint64_t (*now)(void),
                  const struct health_options *options);
void monitor_clear(struct device_monitor *monitor);

/* Any thread may call these three. */

/* The devices that are alive, and whose latest work succeeded. */
device_set monitor_healthy(const struct device_monitor *monitor);

/* The devices that are alive. If none is, it returns them all, as the server then refuses work. */
device_set monitor_alive(const struct device_monitor *monitor);

/* Of those devices, the ones to give work to: the healthy, or else the alive. */
device_set monitor_usable(const struct device_monitor *monitor, device_set devices);

/* Never blocks. Returns the state of the best device, and sets `hung` to the devices that have hung
 * since the last call. */
enum health_state monitor_examine(struct device_monitor *monitor, device_set *hung);

/* For the examining thread: whether any device may never return from a call. */
bool monitor_is_stuck(const struct device_monitor *monitor);

#endif
