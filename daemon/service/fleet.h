/* Which of the engine's devices work. One that is lost stays out, while the others serve. */
#ifndef DAEMON_SERVICE_FLEET_H
#define DAEMON_SERVICE_FLEET_H

#include "daemon/service/health.h"

struct fleet {
    struct engine *engine;
    _Atomic device_set alive; /* neither hung nor lost, when they were last examined */
    struct health healths[MAX_DEVICES];
    enum condition conditions[MAX_DEVICES]; /* the examiner's */
};

/* Returns false if threads are short. It must be cleared even so. */
bool fleet_init(struct fleet *fleet, struct engine *engine, uint64_t (*now)(void),
                const struct health_options *options);
void fleet_clear(struct fleet *fleet);

/* Those that are alive, and whose latest work succeeded. Any thread may ask. */
device_set fleet_well(const struct fleet *fleet);

/* Those that are alive. If none is, it gives them all, as it is then for the warden to refuse work.
 * Any thread may ask. */
device_set fleet_living(const struct fleet *fleet);

/* Of those devices, the ones to give work to: the well, or else the living. Any thread may ask. */
device_set fleet_usable(const struct fleet *fleet, device_set devices);

/* Never blocks. Returns the condition of the best device, and sets `hung` to those that have
 * hung since the last time. */
enum condition fleet_examine(struct fleet *fleet, device_set *hung);

/* For the examiner: whether any device may never return from a call. */
bool fleet_is_stuck(const struct fleet *fleet);

#endif
