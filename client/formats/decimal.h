/* Conversions between numbers and decimal text. They give the C library's results, several times
 * faster. */
#ifndef CLIENT_FORMATS_DECIMAL_H
#define CLIENT_FORMATS_DECIMAL_H

#include "client/common/dtype.h"

#define DECIMAL_SIZE ((size_t)32)

/* Each writer needs DECIMAL_SIZE bytes, adds no NUL, and returns the end of its text. */
char *decimal_unsigned(char *text, uint64_t value);
char *decimal_signed(char *text, int64_t value);

/* Writes as %g does, with the 9 or 17 digits that any value of that type needs to read back. */
char *decimal_real(char *text, knnd_dtype type, double value);

/* Writes only the digits that this value needs to read back, so 17.1 stays 17.1. It is slower. */
char *decimal_shortest(char *text, knnd_dtype type, double value);

/* Parses as strtod() does, with `mark` as the decimal mark. Returns the end of the number, or NULL
 * if there is none, or it has over 19 digits or a large exponent. */
const char *decimal_parse(const char *text, char mark, double *value);

#endif
