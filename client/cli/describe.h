/* Describes indexes and other reports as JSON values, and prints those as JSON or as plain lines.
 */
#ifndef CLIENT_CLI_DESCRIBE_H
#define CLIENT_CLI_DESCRIBE_H

#include <jansson.h>

#include "client/include/knnd.h"

/* Makes a JSON string, whatever bytes the text has. */
json_t *describe_text(const char *text);

json_t *describe_index(const knnd_index *index);

/* The precision for %g, from 15 up, at which the number reads back, so that 0.1 stays 0.1. */
int round_trip_digits(double real);

/* Prints and frees the value. Without `json` it must be an object, and gets a line for each member.
 */
void describe_print(json_t *value, bool json);

#endif
