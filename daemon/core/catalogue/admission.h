/* Puts an index on the devices, whether it is built or read. */
#ifndef DAEMON_CORE_CATALOGUE_ADMISSION_H
#define DAEMON_CORE_CATALOGUE_ADMISSION_H

#include "daemon/core/catalogue/room.h"

/* Claims its memory, has `make` give it data of that outline while its kernels compile, and sets
 * its holding. `make` is NULL if it has the data already. It may change the extent,
 * and claim that. It blocks. */
bool index_load(struct index *index, const struct index_size *size,
                bool (*make)(void *context, struct error *error), void *context,
                struct error *error);

#endif
