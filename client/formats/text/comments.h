/* Comments that are more than that: a header, or a row that happens to start with #. */
#ifndef CLIENT_FORMATS_TEXT_COMMENTS_H
#define CLIENT_FORMATS_TEXT_COMMENTS_H

#include "client/formats/table.h"
#include "client/formats/text/dialect.h"

/* The line of a comment with a name for each column, or 0. It is just above the first row, or has
 * a name that only a coordinate would have. Sets the delimiter that parts those names. */
uint64_t find_comment_header(const struct table *table, const struct dialect *dialect,
                             const struct hints *hints, uint64_t row_line, char *delimiter);

/* Whether the current comment might be a row, such as one that starts with a colour or with a
 * spreadsheet's #NV. To pass over a row would shift every id after it. */
bool comment_could_be_row(const struct table *table, const struct records *records,
                          const struct dialect *dialect);

#endif
