/* Whole reads and writes of a file, and the messages for their failures. */
#ifndef DAEMON_STORE_DISK_H
#define DAEMON_STORE_DISK_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* For `return DISK_FAIL(error, "cannot ...", ...)`, straight after the call that set errno. */
#define DISK_FAIL(error, ...) (disk_explain(error), FAIL_IN(error, __VA_ARGS__))

/* Whether errno says that the disk or the quota is full. */
bool disk_is_full(void);

/* Sets `error` from errno. */
void disk_explain(struct error *error);

bool disk_read(int fd, void *bytes, size_t size, uint64_t offset, struct error *error);
bool disk_write(int fd, const void *bytes, size_t size, uint64_t offset, struct error *error);

/* As fsync(), but a signal does not make it fail. */
int disk_sync(int fd);

#endif
