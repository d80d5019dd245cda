/* The least work that shows a device to be alive. It has a queue of its own, and needs no compiler.
 */
#ifndef DAEMON_ENGINE_OPENCL_PROBE_H
#define DAEMON_ENGINE_OPENCL_PROBE_H

#include "daemon/engine/opencl/device.h"

struct probe {
    cl_command_queue queue;
    cl_mem buffer;
    cl_uint pattern;
};

/* It must be cleared even if this fails. */
bool probe_init(struct probe *probe, const struct device *device, struct error *error);

/* Blocks. One thread at a time may use a probe. */
bool probe_run(struct probe *probe, struct error *error);

void probe_clear(struct probe *probe);

#endif
