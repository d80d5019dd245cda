/* Puts an index on the devices, whether its tree is built or read. */
#ifndef DAEMON_SERVICE_ADMISSION_H
#define DAEMON_SERVICE_ADMISSION_H

#include "daemon/service/room.h"

/* Claims its memory, has `make_tree` give it a tree of that shape while its kernels compile, and
 * sets its holding. It blocks. */
bool index_admit(struct index *index, const struct extent *extent,
                 bool (*make_tree)(void *context, struct error *error), void *context,
                 struct error *error);

#endif
