/* The first records of a text, each reduced to what tells a title, a header and a row apart. */
#ifndef CLIENT_CLI_TABLE_TEXT_OUTLINE_H
#define CLIENT_CLI_TABLE_TEXT_OUTLINE_H

#include "client/cli/table/table.h"
#include "client/cli/table/text/dialect.h"

struct entry {
    uint64_t line, last_line;
    size_t width;
    bool fits; /* it has a cell for each column, or as a header may, an empty one more or less */

    /* Its cells above the columns of numbers; or all of them, if it does not fit. */
    size_t numbers, words, gaps;

    bool starts_empty, starts_labelled; /* the latter with text, or in quotes */
    bool counts_up;                     /* 0,1,2..., as pandas names columns that have no names */
    bool annotates;                     /* units, or a rule of dashes */
    uint64_t count;                     /* the whole number that is all it has, or UNKNOWN */
};

struct outline {
    struct entry entries[HEAD];
    size_t size;
};

/* Needs to know which columns hold numbers. Takes nothing from the table's input. */
void outline_draw(struct outline *outline, const struct table *table, const struct dialect *dialect,
                  const struct hints *hints);

/* Whether that line is a comment with a name for each column, as NumPy writes a header. */
bool outline_has_names_at(const struct table *table, const struct dialect *dialect,
                          const struct hints *hints, uint64_t line);

#endif
