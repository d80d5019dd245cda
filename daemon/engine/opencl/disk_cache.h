/* Compiled programs on disk, and the verdicts on them, so that a restart need neither compile nor
 * try them again. Any threads and processes may share them, and whatever goes wrong with them costs
 * only time.
 *
 * Their folder is $CACHE_DIRECTORY, or else $XDG_CACHE_HOME/knnd, or else ~/.cache/knnd. */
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

/* The same, for a file whose size is known. */
bool disk_cache_read(enum cached kind, uint64_t key, void *bytes, size_t size);

/* Replaces it atomically, and returns whether it could. The process's first failure is logged. */
bool disk_cache_save(enum cached kind, uint64_t key, const void *bytes, size_t size);

/* As mkstemp(), after making any folders that are missing. */
int disk_cache_create_temporary(char *template);

#endif
