#include "daemon/net/patience.h"

#include <sys/param.h>

#include "base/clock.h"

void patience_init(struct patience *patience)
{
    for (enum wait wait = 0; wait < WAITS; wait++)
        patience_end(patience, wait);
}

void patience_set(struct patience *patience, enum wait wait, bool is_waiting, uint64_t now)
{
    patience->since[wait] = is_waiting ? MIN(patience->since[wait], now) : NEVER;
}

void patience_end(struct patience *patience, enum wait wait)
{
    patience->since[wait] = NEVER;
}

uint64_t patience_deadline(const struct patience *patience, const struct limits *limits,
                           uint64_t now, struct error *error)
{
    const struct {
        uint64_t timeout;
        const char *complaint, *setting;
    } waits[WAITS] = {
        [WAIT_HELLO] = {limits->hello_timeout, "no greeting came", "hello-timeout"},
        [WAIT_USER] = {limits->hello_timeout, "the name service gave no answer", "hello-timeout"},
        [WAIT_FRAME] = {limits->stall_timeout, "a frame was not finished", "stall-timeout"},
        [WAIT_ROOM] = {limits->stall_timeout, "no reply was read", "stall-timeout"},
        [WAIT_IDLE] = {limits->idle_timeout, "no request came", "idle-timeout"},
    };
    uint64_t first = NEVER;
    for (enum wait wait = 0; wait < WAITS; wait++) {
        first = MIN(first, clock_after(patience->since[wait], waits[wait].timeout));
        if (first <= now) {
            error_set(error, ERROR_DEADLINE, "%s in %g s (--%s)", waits[wait].complaint,
                      (double)waits[wait].timeout / SECOND, waits[wait].setting);
            break;
        }
    }
    return first;
}
