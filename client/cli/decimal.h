/* Numbers as printf() writes them, but several times faster. Each function needs DECIMAL_SIZE bytes
 * of room, and returns the end of its text, which it does not terminate. */
#ifndef CLIENT_CLI_DECIMAL_H
#define CLIENT_CLI_DECIMAL_H

#include "client/reals.h"

#define DECIMAL_SIZE ((size_t)32)

char *decimal_unsigned(char *text, uint64_t value);
char *decimal_signed(char *text, int64_t value);

/* As %g, with the 9 or 17 digits that any value of that type needs to read back. */
char *decimal_real(char *text, knnd_type type, double value);

#endif
