/* Where the header and the rows of a text are. */
#ifndef CLIENT_FORMATS_TEXT_LAYOUT_H
#define CLIENT_FORMATS_TEXT_LAYOUT_H

#include "client/formats/table.h"
#include "client/formats/text/dialect.h"

struct layout {
    uint64_t header_line, units_line; /* or 0 */
    char header_delimiter;
    bool lacks_first_name; /* as R writes a header above rows that have names */
    uint64_t first_line;   /* no row starts before it */
    uint64_t claimed_rows; /* by a line above them, or UNKNOWN */
};

/* Needs to know which columns hold numbers. Tells the user of every line that it passes over, and
 * fails where that could lose a row. Takes nothing from the table's input. */
bool layout_detect(struct layout *layout, const struct table *table, const struct dialect *dialect,
                   const struct hints *hints);

#endif
