/* Delimited text as records of cells. Blank lines are not records. */
#ifndef CLIENT_FORMATS_TEXT_RECORDS_H
#define CLIENT_FORMATS_TEXT_RECORDS_H

#include "client/formats/buffer.h"
#include "client/formats/hints.h"
#include "client/formats/input.h"

/* Set the first three members, and zero the rest. */
struct records {
    struct input *input;
    char delimiter;
    const struct hints *hints;

    uint64_t lines; /* taken so far */

    /* The current record. */
    uint64_t line;     /* where it starts, from 1 */
    size_t count;      /* of cells; 0 at the end of the input */
    const char *error; /* or NULL. It then has only the cells up to that */
    bool is_empty;     /* all its cells are empty */
    bool starts_quoted;
    bool is_comment, is_spaced; /* its cells are what follows the mark, and perhaps a space */
    size_t *starts, capacity;   /* the most cells so far */
    struct buffer text;
};

void records_free(struct records *records);

/* These fail, and say why, only if the input does. */
bool records_next(struct records *records);

/* Takes lines until that one is next. */
bool records_skip_to(struct records *records, uint64_t line);

/* Without its quotes and the blanks around them. */
static inline const char *records_cell(const struct records *records, size_t nth)
{
    return records->text.bytes + records->starts[nth];
}

#endif
