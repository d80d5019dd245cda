/* A thread that keeps one of a device's slots busy: take a batch, fill, run, reply. */
#ifndef DAEMON_CORE_SCHEDULER_DEVICE_WORKER_H
#define DAEMON_CORE_SCHEDULER_DEVICE_WORKER_H

#include "daemon/core/core.h"

/* Runners are counted through all devices. Returns NULL if memory or threads are short. */
struct device_worker *device_worker_start(struct core *core, unsigned nth);

/* Returns once the feed is closed, and frees the worker. NULL is ignored. */
void device_worker_join(struct device_worker *worker);

#endif
