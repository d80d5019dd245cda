/* The folder where PoCL keeps what it compiles. It writes there at each build, and at a kernel's
 * first launch, and ends the process if it cannot. No other driver needs any of this. */
#ifndef DAEMON_ENGINE_DRIVER_CACHE_H
#define DAEMON_ENGINE_DRIVER_CACHE_H

#include "daemon/engine/device.h"

/* If its usual folder is full or unwritable, points PoCL at one among the temporary files. That
 * must come before PoCL is asked for its devices. */
void driver_cache_choose(void);

/* In place of that, for a subprocess: it must compile where the daemon will look. */
void driver_cache_inherit(void);

/* Whether the device may compile now. If not, the error is ERROR_STORAGE, and names the folder. */
bool driver_cache_has_room(const struct device_info *device, struct error *error);

/* Notes that some kernels have been launched, so that the folder has their code; and tells whether
 * it still does, or has been emptied since. */
void driver_cache_note(const struct device_info *device, uint64_t key);
bool driver_cache_has(const struct device_info *device, uint64_t key);

#endif
