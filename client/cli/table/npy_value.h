/* One value of a .npy array, of the type and byte order that its header gives. */
#ifndef CLIENT_CLI_TABLE_NPY_VALUE_H
#define CLIENT_CLI_TABLE_NPY_VALUE_H

#include "client/cli/table/npy_header.h"

double npy_real(const struct npy_header *header, const uint8_t *bytes);

/* Returns what the functions of label.h do. */
const char *npy_label(const struct npy_header *header, const uint8_t *bytes, int64_t *label);

#endif
