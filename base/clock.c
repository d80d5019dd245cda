#include "base/clock.h"

#include <sys/param.h>

#include "base/error.h"

#define TICK (100 * MILLISECOND)

/* The ticker writes `paused` first, and readers read it last: none sees the ceiling lifted without
 * the pause taken off. */
static _Atomic uint64_t paused;  /* the total so far */
static _Atomic uint64_t ceiling; /* the most that the clock may show until the next tick */

static void tick(void)
{
    uint64_t now = clock_now() - paused;
    if (now > ceiling)
        paused += now - ceiling;
    ceiling = MIN(now, ceiling) + 2 * TICK;
}

static void *keep_ticking(void *context)
{
    for (;;) {
        nanosleep(&(struct timespec){.tv_nsec = TICK}, NULL);
        tick();
    }
    return context;
}

bool run_clock_start(struct error *error)
{
    pthread_t thread;
    ceiling = clock_now() + 2 * TICK;
    if (pthread_create(&thread, NULL, keep_ticking, NULL) != 0)
        return FAIL(error, ERROR_NO_MEMORY, "the host has no room for the clock's thread");
    pthread_detach(thread);
    return true;
}

uint64_t run_clock_now(void)
{
    uint64_t most = ceiling;
    uint64_t lost = paused;
    uint64_t now = clock_now() - lost;
    return MIN(now, most);
}
