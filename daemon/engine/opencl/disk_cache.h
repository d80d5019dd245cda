/* The disk cache: compiled programs, and the verdicts on them, so that a restart need neither
 * compile nor try them again. Any threads and processes may share it, and whatever goes wrong with
 * it costs only time.
 *
 * Its folder is $CACHE_DIRECTORY, or else $XDG_CACHE_HOME/knnd, or else ~/.cache/knnd. */
#ifndef DAEMON_ENGINE_OPENCL_DISK_CACHE_H
#define DAEMON_ENGINE_OPENCL_DISK_CACHE_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "daemon/engine/opencl/device.h"

/* Beyond this, those that have gone unused for longest are removed. */
#define DISK_CACHE_MAX_BYTES (INT64_C(256) << 20)

enum cached {
    CACHED_BINARY,
    CACHED_VERDICT,
};

struct cached_path {
    char folder[PATH_MAX];
    char file[PATH_MAX + sizeof "/knnd-verdict-0123456789abcdef"];
};

/* A hash of all that decides what the compiler makes. */
uint64_t disk_cache_key(const struct device_info *device, const char *source, const char *options);

/* Returns false if there is no folder. */
bool disk_cache_locate(struct cached_path *place, enum cached kind, uint64_t key);

/* Returns the binary that was saved under the key, for the caller to free. Returns NULL if it is
 * missing or damaged, or if another user could have written it. */
unsigned char *disk_cache_load(uint64_t key, size_t *size);

/* As disk_cache_load(), for a file whose size is known. */
bool disk_cache_read(enum cached kind, uint64_t key, void *bytes, size_t size);

/* Replaces the file atomically. Returns false if it cannot; the process's first such failure is
 * logged. */
bool disk_cache_save(enum cached kind, uint64_t key, const void *bytes, size_t size);

/* As mkstemp(), after making any folders that are missing. */
int disk_cache_create_temporary(char *template);

/* ---- The driver's own cache ----
 *
 * PoCL keeps what it compiles in a folder. It writes there at each build, and at a kernel's first
 * launch, and ends the process if it cannot. No other driver needs any of this. */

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
