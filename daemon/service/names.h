/* The rules for text that clients send. What passes is safe in logs, replies and file names. */
#ifndef DAEMON_SERVICE_NAMES_H
#define DAEMON_SERVICE_NAMES_H

#include <stddef.h>

#include "daemon/base/error.h"

#define MAX_NAME 128
/* For what the log calls a client: its address, or its process. */
#define CLIENT_NAME_SIZE 64

bool names_check_index(const char *name, struct error *error);
bool names_check_columns(char *const *columns, size_t count, struct error *error);

#endif
