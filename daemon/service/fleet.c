#include "daemon/service/fleet.h"

#include <sys/param.h>

#include "base/log.h"

bool fleet_init(struct fleet *fleet, struct engine *engine, uint64_t (*now)(void),
                const struct health_options *options)
{
    *fleet = (struct fleet){.engine = engine, .alive = engine_devices(engine)};
    bool ok = true;
    EACH_DEVICE (device, engine_devices(engine))
        ok &= health_init(&fleet->healths[device], engine, device, now, options);
    return ok;
}

void fleet_clear(struct fleet *fleet)
{
    EACH_DEVICE (device, engine_devices(fleet->engine))
        health_clear(&fleet->healths[device]);
}

device_set fleet_well(const struct fleet *fleet)
{
    device_set well = 0;
    EACH_DEVICE (device, fleet->alive)
        well |= fleet->healths[device].is_failing ? 0 : device_bit(device);
    return well;
}

device_set fleet_living(const struct fleet *fleet)
{
    device_set alive = fleet->alive;
    return alive != 0 ? alive : engine_devices(fleet->engine);
}

device_set fleet_usable(const struct fleet *fleet, device_set devices)
{
    if (fleet->engine->device_count == 1)
        return devices;
    device_set well = devices & fleet_well(fleet);
    return well != 0 ? well : devices & fleet_living(fleet);
}

static void announce(const struct fleet *fleet, unsigned device, enum condition condition)
{
    const char *name = fleet->engine->devices[device].name;
    if (condition == CONDITION_WELL)
        log_sparingly(LEVEL_INFO, "device %u (%s) answers again", device, name);
    else if (condition == CONDITION_HUNG)
        log_error("device %u (%s) has hung (--device-timeout)", device, name);
    else if (condition == CONDITION_LOST)
        log_error("device %u (%s) is lost until a restart", device, name);
}

enum condition fleet_examine(struct fleet *fleet, device_set *hung)
{
    enum condition best = CONDITION_LOST;
    device_set alive = 0;
    *hung = 0;
    EACH_DEVICE (device, engine_devices(fleet->engine)) {
        enum condition before = fleet->conditions[device];
        enum condition condition =
            before == CONDITION_LOST ? before : health_examine(&fleet->healths[device]);
        if (condition != before)
            announce(fleet, device, condition);
        /* A lost one is watched no longer, so whatever it still has must be given up now. */
        bool is_stuck = condition == CONDITION_HUNG ||
                        (condition == CONDITION_LOST && health_is_busy(&fleet->healths[device]));
        *hung |= is_stuck && before < CONDITION_HUNG ? device_bit(device) : 0;
        fleet->conditions[device] = condition;
        alive |= condition < CONDITION_HUNG ? device_bit(device) : 0;
        best = MIN(best, condition);
    }
    fleet->alive = alive;
    return best;
}

bool fleet_is_stuck(const struct fleet *fleet)
{
    bool any = fleet->alive == 0;
    EACH_DEVICE (device, engine_devices(fleet->engine))
        any |= health_is_overdue(&fleet->healths[device]);
    return any;
}
