/* Whether a device works. Runners tell of each batch, one thread examines the evidence a few
 * times a second, and a probe fills the gaps, on a thread that may hang with the device. */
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
    uint64_t trouble_since; /* the examiner's; or NEVER */
};

/* Returns false if threads are short. It must be cleared even so, which waits for any probe. */
bool health_init(struct health *health, struct engine *engine, unsigned device,
                 uint64_t (*now)(void), const struct health_options *options);
void health_clear(struct health *health);

/* Around each batch. One that makes progress may begin again. */
void health_begin(struct health *health, unsigned slot, uint64_t now);
void health_end(struct health *health, unsigned slot);

/* How a batch fared on this device, whichever one's slot it has. The error is NULL if all went
 * well. */
void health_record(struct health *health, uint64_t now, const struct error *error);

/* Whether any slot has a batch. */
bool health_is_busy(const struct health *health);

/* Whether any batch or probe has outlasted the timeout. */
bool health_is_overdue(const struct health *health);

/* Never blocks. Starts a probe if one is due. */
enum health_state health_examine(struct health *health);

/* Which of the engine's devices work. One that is lost stays out, while the others serve. */

struct device_monitor {
    struct engine *engine;
    _Atomic device_set alive; /* neither hung nor lost, when they were last examined */
    struct health healths[MAX_DEVICES];
    enum health_state states[MAX_DEVICES]; /* the examiner's */
};

/* Returns false if threads are short. It must be cleared even so. */
bool monitor_init(struct device_monitor *monitor, struct engine *engine, uint64_t (*now)(void),
                  const struct health_options *options);
void monitor_clear(struct device_monitor *monitor);

/* Those that are alive, and whose latest work succeeded. Any thread may ask. */
device_set monitor_healthy(const struct device_monitor *monitor);

/* Those that are alive. If none is, it gives them all, as it is then for the warden to refuse work.
 * Any thread may ask. */
device_set monitor_alive(const struct device_monitor *monitor);

/* Of those devices, the ones to give work to: the well, or else the living. Any thread may ask. */
device_set monitor_usable(const struct device_monitor *monitor, device_set devices);

/* Never blocks. Returns the condition of the best device, and sets `hung` to those that have
 * hung since the last time. */
enum health_state monitor_examine(struct device_monitor *monitor, device_set *hung);

/* For the examiner: whether any device may never return from a call. */
bool monitor_is_stuck(const struct device_monitor *monitor);

#endif
