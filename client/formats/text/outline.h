/* The first records of a text, each reduced to what tells a title, a header and a row apart. */
#ifndef CLIENT_FORMATS_TEXT_OUTLINE_H
#define CLIENT_FORMATS_TEXT_OUTLINE_H

#include "client/formats/table.h"
#include "client/formats/text/dialect.h"

/* What a record has above the columns of numbers, angles and vectors. */
enum row_class {
    ROW_RAGGED, /* it lacks a cell for each column, give or take an empty last one */
    ROW_RULE,   /* of dashes, whether it fits or not */
    ROW_EMPTY,
    ROW_UNITS,
    ROW_SOME_NAMES, /* words and gaps, as a title has that a spreadsheet padded */
    ROW_NAMES,
    ROW_SOME_NUMBERS, /* among words, or mostly gaps */
    ROW_NUMBERS,
};

struct record_info {
    uint64_t line, last_line;
    size_t width;
    enum row_class class;
    size_t numbers, words, gaps;        /* among those cells; or among all of a misfit's */
    bool starts_empty, starts_labelled; /* the latter with text, or in quotes */
    bool names_coordinates;             /* such as x, or lat */
    bool counts_up;                     /* 0,1,2..., as pandas names columns that have no names */
    uint64_t count;                     /* the whole number that is all it has, or UNKNOWN */
};

struct outline {
    struct record_info entries[HEAD_RECORDS];
    size_t size;
};

/* Needs to know which columns hold numbers. Takes nothing from the table's input. */
void outline_draw(struct outline *outline, const struct table *table, const struct dialect *dialect,
                  const struct hints *hints);

bool is_horizontal_rule(const struct records *records);

#endif
