/* The tokeniser of delimited text: it splits lines into records of cells, and skips blank lines. */
#ifndef CLIENT_FORMATS_TEXT_RECORDS_H
#define CLIENT_FORMATS_TEXT_RECORDS_H

#include "client/formats/table.h"

/* To start, set the first three members and zero the rest. */
struct text_records {
    struct input *input;
    char delimiter;
    const struct hints *hints;

    uint64_t lines; /* consumed so far */

    /* The current record. */
    uint64_t line;     /* where it starts, from 1 */
    size_t count;      /* of cells; 0 at the end of the input */
    const char *error; /* or NULL. A record with an error has only the cells before it */
    bool is_empty;     /* all its cells are */
    bool starts_quoted;
    bool is_comment;          /* its cells are what follows the comment mark */
    bool is_spaced;           /* a space starts the line or follows that mark */
    size_t *starts, capacity; /* each cell's offset in the text */
    struct buffer text;
};

void records_free(struct text_records *records);

/* Reads the next record. Fails only if the input does. */
bool records_next(struct text_records *records);

/* Consumes lines until `line` is the next. Fails only if the input does. */
bool records_skip_to(struct text_records *records, uint64_t line);

/* A cell of the current record, without its quotes and the blanks around them. */
static inline const char *records_cell(const struct text_records *records, size_t nth)
{
    return records->text.bytes + records->starts[nth];
}

/* ---- Looking ahead ---- */

/* How many records at the start of a file are used to detect its layout. */
#define HEAD_RECORDS 256

/* The records of a file's first megabyte, read without consuming them. */
struct text_sample {
    struct input input;
    struct text_records records;
    size_t seen; /* records so far, with the current one */
};

/* The sample borrows the input and the hints until it is closed. */
void sample_open(struct text_sample *sample, const struct input *input, char delimiter,
                 const struct hints *hints);
void sample_close(struct text_sample *sample);

/* Moves to the next record that is neither empty nor a comment. Returns false at the end, or after
 * `most` such records. */
bool sample_next(struct text_sample *sample, size_t most);

#endif
