/* The columns that --keep copies from the queries to the results, as CSV text that is ready to
 * append to each line. */
#ifndef CLIENT_FORMATS_PASSTHROUGH_H
#define CLIENT_FORMATS_PASSTHROUGH_H

#include "client/formats/buffer.h"

/* A zeroed struct has no rows. */
struct passthrough {
    struct buffer text;
    struct buffer ends; /* size_t[rows]: where each row ends in the text */
};

void passthrough_add_number(struct passthrough *kept, const char *text, size_t length);

/* Adds a cell of text, quoted if need be, and escaped so that no spreadsheet runs it. */
void passthrough_add_text(struct passthrough *kept, const char *text);

void passthrough_end_row(struct passthrough *kept);

/* Returns a row's cells, each after a comma. */
const char *passthrough_row(const struct passthrough *kept, size_t row, size_t *length);

/* Drops the rows, but keeps their memory. */
void passthrough_clear(struct passthrough *kept);
void passthrough_free(struct passthrough *kept);

#endif
