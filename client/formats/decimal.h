/* Numbers to and from text, as the C library has them, but several times faster. */
#ifndef CLIENT_FORMATS_DECIMAL_H
#define CLIENT_FORMATS_DECIMAL_H

#include "client/common/dtype.h"

#define DECIMAL_SIZE ((size_t)32)

/* Each of these needs DECIMAL_SIZE bytes of room, and returns the end of its text, which it does
 * not terminate. */
char *decimal_unsigned(char *text, uint64_t value);
char *decimal_signed(char *text, int64_t value);

/* As %g, with the 9 or 17 digits that any value of that type needs to read back. */
char *decimal_real(char *text, knnd_dtype type, double value);

/* With no more than this value needs, so that 17.1 stays so. It takes longer. */
char *decimal_shortest(char *text, knnd_dtype type, double value);

/* As strtod(), with that decimal mark, but only for up to 19 digits and a modest exponent. Returns
 * where the number ends, or NULL if it is not such a one. */
const char *decimal_parse(const char *text, char mark, double *value);

#endif
