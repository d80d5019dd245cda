/* Enough of Python's literals for the header of a .npy. Each function first skips any blanks, and
 * moves `text` past what it finds. */
#ifndef CLIENT_FORMATS_BINARY_LITERAL_H
#define CLIENT_FORMATS_BINARY_LITERAL_H

#include <stdint.h>

#include "client/formats/buffer.h"

bool literal_token(const char **text, const char *token);

/* Adds it to `string`, without its quotes and escapes. */
bool literal_string(const char **text, struct buffer *string);

struct array_shape {
    unsigned axes;
    uint64_t first, rest; /* the lengths of the first axis, and of all others together */
};

/* A tuple of lengths. They stop growing at UINT64_MAX. */
bool literal_shape(const char **text, struct array_shape *shape);

#endif
