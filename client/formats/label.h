/* Labels, and values to match: 64-bit integers, which no float may have rounded on their way here.
 */
#ifndef CLIENT_FORMATS_LABEL_H
#define CLIENT_FORMATS_LABEL_H

#include <stdint.h>

#include "client/formats/cell.h"

/* Each returns NULL, or what is wrong, worded to follow the value. For a value that is not there
 * at all, that is `label_missing` itself. */
extern const char label_missing[];

const char *label_from_text(const char *text, struct notation notation, int64_t *label);
const char *label_from_integer(__int128_t value, int64_t *label);

/* `bits` is the precision of the type that held it. */
const char *label_from_real(long double value, int bits, int64_t *label);

/* The same fault, worded for a value to match and not for an id. */
const char *label_error_for_match(const char *error);

#endif
