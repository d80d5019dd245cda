/* Brings back the indexes of the data folder, before any client is served. */
#ifndef DAEMON_CORE_CATALOGUE_RESTORE_H
#define DAEMON_CORE_CATALOGUE_RESTORE_H

#include "daemon/core/core.h"

/* Blocks. A file that cannot be served is logged, refused and kept, which is no failure; a device
 * that fails is one. Setting `cancel` makes it return soon. */
bool restore_indexes(struct core *core, const atomic_bool *cancel, struct error *error);

/* Notes on a stored index's file how much memory it has on each device, for the next start to give
 * back. Blocks. */
void restore_note_reservation(const struct core *core, const struct index *index);

#endif
