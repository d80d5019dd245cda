/* Compiled programs on disk, so that a restart need not compile them again. Any threads and
 * processes may share them, and whatever goes wrong with them costs only time.
 *
 * Their folder is $CACHE_DIRECTORY, or else $XDG_CACHE_HOME/knnd, or else ~/.cache/knnd. */
#ifndef DAEMON_ENGINE_BINARIES_H
#define DAEMON_ENGINE_BINARIES_H

#include <stddef.h>
#include <stdint.h>

#include "daemon/engine/device.h"

/* Beyond this, those that have gone unused for longest are removed. */
#define BINARIES_MAX_BYTES (INT64_C(256) << 20)

/* A hash of all that decides what the compiler makes. */
uint64_t binaries_key(const struct device_info *device, const char *source, const char *options);

/* Returns what was saved under the key, for the caller to free. Returns NULL if it is missing or
 * damaged, or if another user could have written it. */
unsigned char *binaries_load(uint64_t key, size_t *size);

/* Replaces it atomically. The process's first failure is logged. */
void binaries_save(uint64_t key, const unsigned char *binary, size_t size);

/* As mkstemp(), after making any folders that are missing. */
int binaries_create_draft(char *template);

#endif
