/* A variant's trial in a second knnd, which may crash or hang without harm to the daemon. */
#ifndef DAEMON_ENGINE_SELFTEST_SUBPROCESS_H
#define DAEMON_ENGINE_SELFTEST_SUBPROCESS_H

#include "daemon/engine/selftest/trial.h"

/* That process's one argument. It is not for users. */
#define SUBPROCESS_ARGUMENT "--trial-subprocess"

/* Waits for it, for at most `timeout` unless that is 0. Returns OUTCOME_UNFINISHED if the device
 * failed in the trial or the process was killed, and OUTCOME_NONE if it could not make the trial.
 */
enum outcome subprocess_try(struct device *device, const struct variant *variant, uint64_t timeout);

/* The main() of that process. */
_Noreturn void subprocess_main(void);

#endif
