/* The folder where PoCL keeps what it compiles. It writes there at each build, and at a kernel's
 * first launch, and ends the process if it cannot. No other driver needs any of this. */
#ifndef DAEMON_ENGINE_OPENCL_DRIVER_CACHE_H
#define DAEMON_ENGINE_OPENCL_DRIVER_CACHE_H

#include "daemon/engine/opencl/device.h"

/* If its usual folder is full or unwritable, points PoCL at one among the temporary files. That
 * must come before any OpenCL call, as the loader may start every driver to sort them. */
void driver_cache_choose(void);

/* Logs any such trouble, once PoCL has turned out to be there. */
void driver_cache_warn(void);

/* In place of those, for a subprocess: it must compile where the daemon will look. */
void driver_cache_inherit(void);

/* Whether the device may compile now. If not, the error is ERROR_STORAGE, and names the folder. */
bool driver_cache_has_room(const struct device_info *device, struct error *error);

#endif
