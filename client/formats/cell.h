/* What the text of one cell means. */
#ifndef CLIENT_FORMATS_CELL_H
#define CLIENT_FORMATS_CELL_H

#include <stdbool.h>
#include <stddef.h>

/* In order of how much one says about its column. */
enum cell {
    CELL_EMPTY,
    CELL_MISSING, /* a marker such as NA, or a number that is not finite */
    CELL_TEXT,
    CELL_MALFORMED, /* meant as a number, but in another notation, or as 5% or (5) */
    CELL_NUMBER,
};

struct notation {
    char decimal;
    bool is_grouped; /* thousands may be parted, by the other mark, a space or an apostrophe */
};

#define PLAIN_NOTATION ((struct notation){'.', false})
#define MAX_NUMBER_LENGTH 511
#define EXACT_INTEGERS 0x1p53 /* float64 holds all below this */

/* Sets `value`, to NaN if there is none. */
enum cell cell_parse(const char *text, struct notation notation, double *value);

/* If it is a number, writes it with the same digits as C would, and returns true. */
bool cell_normalise(const char *text, struct notation notation, char plain[MAX_NUMBER_LENGTH + 1]);

/* Of the value that cell_parse() made of it: whether its whole part, which it spells out, is beyond
 * float64's digits. */
bool cell_rounds(const char *text, struct notation notation, double value);

/* Whether it starts with what a spreadsheet writes for a failed formula, such as #N/A. */
bool cell_is_formula_error(const char *text, size_t length);

#endif
