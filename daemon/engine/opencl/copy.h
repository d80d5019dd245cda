/* Copies large arrays between a device and ordinary host memory. */
#ifndef DAEMON_ENGINE_OPENCL_COPY_H
#define DAEMON_ENGINE_OPENCL_COPY_H

#include <stdatomic.h>

#include "daemon/engine/opencl/device.h"

enum copy_direction {
    TO_DEVICE,
    TO_HOST,
};

/* An empty one needs neither a buffer nor bytes. */
struct copy {
    cl_mem buffer;
    void *bytes;
    size_t size;
};

/* Blocks. TO_HOST first faults its destinations in, by writing to them. No queue may still have
 * work for the buffers. `cancel` may be NULL. */
bool copy_arrays(const struct device *device, enum copy_direction direction,
                 const struct copy *copies, size_t count, const atomic_bool *cancel,
                 struct error *error);

#endif
