/* What the text of one cell means. */
#ifndef CLIENT_CLI_TABLE_CELL_H
#define CLIENT_CLI_TABLE_CELL_H

#include <stdbool.h>
#include <stddef.h>

/* In order of how much one says about its column. */
enum cell {
    CELL_EMPTY,
    CELL_MISSING, /* a marker such as NA, or a number that is not finite */
    CELL_TEXT,
    CELL_GARBLED, /* meant as a number, such as 1,5 or 1 000 */
    CELL_NUMBER,
};

/* Sets `value`, to NaN if there is none. */
enum cell cell_parse(const char *text, double *value);

/* Whether it starts with what a spreadsheet writes for a failed formula, such as #N/A. */
bool cell_is_failure(const char *text, size_t length);

#endif
