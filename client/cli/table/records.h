/* Delimited text as records of cells. Blank lines and comments are not records. */
#ifndef CLIENT_CLI_TABLE_RECORDS_H
#define CLIENT_CLI_TABLE_RECORDS_H

#include <csv.h>

#include "client/cli/table/input.h"

/* As a delimiter: any run of spaces and tabs. */
#define BLANKS ' '

struct records {
    struct input *input;
    bool cut_short; /* the input is a sample, and may end within a record */
    char delimiter;
    size_t labelled_width; /* if rows start with text, which could start with #: their cells */
    struct csv_parser parser;
    uint64_t lines;

    /* The current record. */
    uint64_t line; /* where it starts, from 1 */
    size_t count;  /* of cells; 0 at the end of the input */
    bool complete;
    size_t *starts, starts_capacity;
    char *text;
    size_t length, capacity;
};

/* Judges by the first lines, which it takes. */
char records_detect_delimiter(struct input *input);

void records_init(struct records *records, struct input *input, char delimiter);
void records_clear(struct records *records);

bool records_next(struct records *records);

/* The same, past any that are hollow. */
bool records_next_with_content(struct records *records);

bool records_check_width(const struct records *records, size_t width);

/* Without its quotes and the blanks around them. */
static inline const char *records_cell(const struct records *records, size_t nth)
{
    return records->text + records->starts[nth];
}

/* Whether it has nothing but delimiters. */
static inline bool records_is_hollow(const struct records *records)
{
    return records->length == records->count;
}

#endif
