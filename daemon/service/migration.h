/* Brings a stored match index up to date. Release 1.0 stored text as it was spelt, and a query in
 * normal form would not find a row that is in another. */
#ifndef DAEMON_SERVICE_MIGRATION_H
#define DAEMON_SERVICE_MIGRATION_H

#include "daemon/service/room.h"

/* For an index that has been read, but is on no device yet. If any of its text is not normal, this
 * builds it again with a new generation, and changes its extent and its claim to suit. It blocks.
 */
bool migrate_text(struct index *index, struct extent *extent, const atomic_bool *cancel,
                  struct error *error);

#endif
