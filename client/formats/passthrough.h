/* Cells of a file's rows, ready to be put at the end of lines of CSV. Zeroed is empty. */
#ifndef CLIENT_FORMATS_PASSTHROUGH_H
#define CLIENT_FORMATS_PASSTHROUGH_H

#include "client/formats/buffer.h"

struct passthrough {
    struct buffer text;
    struct buffer ends; /* of size_t: where each row's text does */
};

void passthrough_add_number(struct passthrough *kept, const char *text, size_t length);

/* Quotes it if need be, and keeps a spreadsheet from taking it for a formula. */
void passthrough_add_text(struct passthrough *kept, const char *text);

void passthrough_end_row(struct passthrough *kept);

/* Its cells, each after a comma. */
const char *passthrough_row(const struct passthrough *kept, size_t row, size_t *length);

/* Keeps the memory. */
void passthrough_clear(struct passthrough *kept);
void passthrough_free(struct passthrough *kept);

#endif
