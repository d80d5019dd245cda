/* The clock of the daemon's timeouts, which stands still while the process does not run.
 *
 * CLOCK_MONOTONIC runs on through SIGSTOP, a frozen control group or a paused virtual machine, and
 * the last two send no signal. So a thread that does nothing else ticks ten times a second, and
 * this clock never gets more than two ticks ahead of it. A pause of any length counts as 0.2 s at
 * most, even for a thread that wakes before the ticker does. */
#ifndef BASE_RUN_CLOCK_H
#define BASE_RUN_CLOCK_H

#include <stdint.h>

#include "base/error.h"

/* Call it once, before the clock is read. Its thread lasts as long as the process. */
bool run_clock_start(struct error *error);

/* Nanoseconds that never go back. It takes no lock, so a signal's handler may call it too. */
uint64_t run_clock_now(void);

#endif
