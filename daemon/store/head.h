/* The head of a stored file: a header of fixed size, and a legend of periods, unit and columns'
 * names. Its reader is stored_read_head(). */
#ifndef DAEMON_STORE_HEAD_H
#define DAEMON_STORE_HEAD_H

#include "daemon/store/stored.h"

struct stored_head head_of(const struct dataset *dataset);

/* Returns the bytes, to free; or NULL if memory is short. */
void *head_encode(const struct stored_head *head, const struct dataset *dataset);

#endif
