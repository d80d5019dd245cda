/* Brings an index that release 1.0 stored up to date, in memory. It may have text that is not in
 * NFC, periodic axes that are not centred, or points whose squared gaps underflow. */
#ifndef DAEMON_CORE_CATALOGUE_MIGRATION_H
#define DAEMON_CORE_CATALOGUE_MIGRATION_H

#include "daemon/core/catalogue/reserve.h"
#include "daemon/core/core.h"
#include "daemon/store/index_file.h"

/* For an index that has been read, but is on no device yet. If need be, this builds it again with a
 * warning, and changes its generation, extent and claim to suit. It blocks.
 *
 * An index that has served is not refused for the limits. So the build's own memory is not claimed,
 * and an index that has no room to grow stays as it is. */
bool migrate(const struct core *core, struct index *index, const struct index_header *head,
             struct index_size *size, const atomic_bool *cancel, struct error *error);

#endif
