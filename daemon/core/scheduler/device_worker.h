/* A thread that keeps one of a device's slots busy: take a batch, fill, run, reply. */
#ifndef DAEMON_CORE_SCHEDULER_DEVICE_WORKER_H
#define DAEMON_CORE_SCHEDULER_DEVICE_WORKER_H

#include "daemon/core/core.h"

/* Runners are counted through all devices. Returns NULL if memory or threads are short. */
struct runner *runner_start(struct core *core, unsigned nth);

/* Returns once the feed is closed, and frees the runner. NULL is ignored. */
void runner_join(struct runner *runner);

#endif
