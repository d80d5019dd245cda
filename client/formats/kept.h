/* Cells of a file's rows, ready to be put at the end of lines of CSV. Zeroed is empty. */
#ifndef CLIENT_FORMATS_KEPT_H
#define CLIENT_FORMATS_KEPT_H

#include "client/formats/buffer.h"

struct kept {
    struct buffer text;
    struct buffer ends; /* of size_t: where each row's text does */
};

void kept_add_number(struct kept *kept, const char *text, size_t length);

/* Quotes it if need be, and keeps a spreadsheet from taking it for a formula. */
void kept_add_text(struct kept *kept, const char *text);

void kept_end_row(struct kept *kept);

/* Its cells, each after a comma. */
const char *kept_row(const struct kept *kept, size_t row, size_t *length);

/* Keeps the memory. */
void kept_empty(struct kept *kept);
void kept_free(struct kept *kept);

#endif
