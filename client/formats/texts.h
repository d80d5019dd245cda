/* Rows of text, laid out as libknnd takes them. Zeroed is fit to empty. */
#ifndef CLIENT_FORMATS_TEXTS_H
#define CLIENT_FORMATS_TEXTS_H

#include <stdint.h>

#include "client/formats/buffer.h"

struct text_rows {
    struct buffer text;
    struct buffer starts; /* of uint64_t */
};

static inline const uint64_t *text_rows_starts(const struct text_rows *texts)
{
    return (const void *)texts->starts.bytes;
}

static inline void text_rows_end(struct text_rows *texts)
{
    buffer_add(&texts->starts, &(uint64_t){texts->text.size}, sizeof(uint64_t));
}

/* A space parts the cells of a row. */
static inline void text_rows_add_cell(struct text_rows *texts, const char *cell)
{
    uint64_t start = text_rows_starts(texts)[texts->starts.size / sizeof start - 1];
    if (texts->text.size > start && *cell != '\0')
        buffer_add(&texts->text, " ", 1);
    buffer_add(&texts->text, cell, strlen(cell));
}

/* Keeps the memory. */
static inline void text_rows_clear(struct text_rows *texts)
{
    texts->text.size = texts->starts.size = 0;
    text_rows_end(texts);
}

static inline void text_rows_free(struct text_rows *texts)
{
    free(texts->text.bytes);
    free(texts->starts.bytes);
}

#endif
