/* Monotonic time in nanoseconds, deadlines and timed waits. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct error; /* libknnd has errors of its own, so base/error.h stays out */

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER UINT64_MAX

/* Nanoseconds that never go back. */
static inline uint64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

/* When a wait that begins at `start` ends. A wait of 0 never does. */
static inline uint64_t clock_after(uint64_t start, uint64_t wait)
{
    return wait == 0 || start == NEVER ? NEVER : start + wait;
}

static inline struct timespec clock_time_in(clockid_t clock, uint64_t wait)
{
    struct timespec now;
    clock_gettime(clock, &now);
    wait += (uint64_t)now.tv_nsec;
    return (struct timespec){now.tv_sec + (time_t)(wait / SECOND), (long)(wait % SECOND)};
}

/* A timed wait that setting the date cannot prolong. */
static inline void wait_at_most(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t wait)
{
    const struct timespec end = clock_time_in(CLOCK_MONOTONIC, wait);
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &end);
}

/* What poll() should wait to end at the deadline, or just after. */
static inline int milliseconds_until(uint64_t deadline)
{
    if (deadline == NEVER)
        return -1;
    uint64_t now = clock_now();
    uint64_t wait = deadline > now ? (deadline - now - 1) / MILLISECOND + 1 : 0;
    return wait < INT_MAX ? (int)wait : INT_MAX;
}

/* ---- The run clock ----
 *
 * The daemon's timeouts use this clock, which stands still while the process does not run.
 *
 * CLOCK_MONOTONIC runs on through SIGSTOP, a frozen control group or a paused virtual machine, and
 * the last two send no signal. So a thread that does nothing else ticks ten times a second, and
 * this clock never gets more than two ticks ahead of it. A pause of any length counts as 0.2 s at
 * most, even for a thread that wakes before the ticker does. */

/* Call it once, before the clock is read. Its thread lasts as long as the process. */
bool run_clock_start(struct error *error);

/* Nanoseconds that never go back. It takes no lock, so a signal's handler may call it too. */
uint64_t run_clock_now(void);

#endif
