/* The header of NumPy's .npy format, versions 1 to 3: a Python dictionary that describes an array.
 */
#ifndef CLIENT_CLI_TABLE_NPY_HEADER_H
#define CLIENT_CLI_TABLE_NPY_HEADER_H

#include "client/cli/table/input.h"

struct npy_header {
    char kind;     /* 'f', 'i', 'u' or 'b' */
    unsigned size; /* of a value */
    bool big_endian;
    bool fortran_order;
    uint64_t rows, columns; /* an array of one axis is one column */
};

/* Takes the header, and refuses any array but a table of real numbers. */
bool npy_header_read(struct npy_header *header, struct input *input);

/* Written headers have one length, so that the number of rows can be filled in last. */
#define NPY_HEADER_SIZE 128

/* For a little-endian array in C order; of one axis, if it has 0 columns. */
void npy_header_write(char bytes[NPY_HEADER_SIZE], const struct npy_header *header);

#endif
