/* The head of a stored file: a header of fixed size, and a legend of periods, unit and columns'
 * names. Its reader is index_file_read_header(). */
#ifndef DAEMON_STORE_HEAD_H
#define DAEMON_STORE_HEAD_H

#include "daemon/store/index_file.h"

struct index_header head_of(const struct dataset *dataset);

/* Returns the bytes, to free; or NULL if memory is short. */
void *head_encode(const struct index_header *head, const struct dataset *dataset);

#endif
