/* Rows of text, laid out as libknnd takes them. Zeroed is fit to empty. */
#ifndef CLIENT_FORMATS_TEXTS_H
#define CLIENT_FORMATS_TEXTS_H

#include <stdint.h>

#include "client/formats/buffer.h"

struct texts {
    struct buffer text;
    struct buffer starts; /* of uint64_t */
};

static inline const uint64_t *texts_starts(const struct texts *texts)
{
    return (const void *)texts->starts.bytes;
}

static inline void texts_end_row(struct texts *texts)
{
    buffer_add(&texts->starts, &(uint64_t){texts->text.size}, sizeof(uint64_t));
}

/* A space parts the cells of a row. */
static inline void texts_add_cell(struct texts *texts, const char *cell)
{
    uint64_t start = texts_starts(texts)[texts->starts.size / sizeof start - 1];
    if (texts->text.size > start && *cell != '\0')
        buffer_add(&texts->text, " ", 1);
    buffer_add(&texts->text, cell, strlen(cell));
}

/* Keeps the memory. */
static inline void texts_empty(struct texts *texts)
{
    texts->text.size = texts->starts.size = 0;
    texts_end_row(texts);
}

static inline void texts_free(struct texts *texts)
{
    free(texts->text.bytes);
    free(texts->starts.bytes);
}

#endif
