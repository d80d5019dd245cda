/* Where a daemon keeps its indexes, unless it is told. */
#ifndef DAEMON_STORE_LOCATION_H
#define DAEMON_STORE_LOCATION_H

#include <limits.h>

#include "base/error.h"

/* Sets the path of a folder under the user's XDG state folder. It is named for the port or the
 * socket of an address that is bound, however that was spelt. It makes nothing. */
bool store_default_path(char path[PATH_MAX], const char *address, struct error *error);

#endif
