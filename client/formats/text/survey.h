/* What the columns of a text hold, judged by its start. Nothing is taken from the table's input. */
#ifndef CLIENT_FORMATS_TEXT_SURVEY_H
#define CLIENT_FORMATS_TEXT_SURVEY_H

#include "client/formats/table.h"
#include "client/formats/text/dialect.h"

/* What a cell that is no number holds: angles, a vector, or else text. */
enum content infer_cell_type(const char *text);

/* Sets each column's content from the rows of the first megabyte that start at that line or later.
 * With line 0, where that is not yet known, from the first that have a number. Returns how many
 * rows it saw. */
size_t infer_column_types(struct table *table, const struct dialect *dialect,
                          const struct hints *hints, uint64_t first_line);

/* Once the columns have their names, adds a column for each component of the vectors that cells
 * hold. Fails if that makes too many. */
bool infer_vector_columns(struct table *table, const struct dialect *dialect,
                          const struct hints *hints, uint64_t first_line);

#endif
