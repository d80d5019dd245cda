/* What the first megabyte of a text says of the whole: its header, and which columns hold numbers.
 */
#ifndef CLIENT_CLI_TABLE_SURVEY_H
#define CLIENT_CLI_TABLE_SURVEY_H

#include "client/cli/table/records.h"
#include "client/cli/table/table.h"

/* Sets the table's width and what its columns hold, and settles a `header` of HEADER_DETECT.
 * Takes nothing from the table's input. */
bool survey_text(struct table *table, char delimiter, enum header *header);

#endif
