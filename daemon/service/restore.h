/* Brings back the indexes of the data folder, before any client is served. */
#ifndef DAEMON_SERVICE_RESTORE_H
#define DAEMON_SERVICE_RESTORE_H

#include "daemon/service/service.h"

/* Blocks. A file that cannot be served is logged, refused and kept, which is no failure; a device
 * that fails is one. Setting `cancel` makes it return soon. */
bool restore_indexes(struct service *service, const atomic_bool *cancel, struct error *error);

#endif
