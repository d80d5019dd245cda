/* What the columns of a text hold, judged by its start. */
#ifndef CLIENT_CLI_TABLE_TEXT_SURVEY_H
#define CLIENT_CLI_TABLE_TEXT_SURVEY_H

#include "client/cli/table/table.h"
#include "client/cli/table/text/dialect.h"

/* Sets each column's content from the rows of the first megabyte that start at that line or later.
 * With line 0, where that is not yet known, from the first that have a number. Returns how many
 * rows it saw. Takes nothing from the table's input. */
size_t survey_columns(struct table *table, const struct dialect *dialect, const struct hints *hints,
                      uint64_t first_line);

#endif
