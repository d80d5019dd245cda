/* Growable memory: bytes, arrays, and rows of text. */
#ifndef CLIENT_FORMATS_BUFFER_H
#define CLIENT_FORMATS_BUFFER_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "client/formats/console.h"

/* A zeroed buffer is empty. */
struct buffer {
    char *bytes; /* the owner frees it */
    size_t size, capacity;
};

/* Makes room for `more` bytes and a NUL, and returns the buffer's end. */
static inline char *buffer_reserve(struct buffer *buffer, size_t more)
{
    if (buffer->bytes == NULL || buffer->size + more >= buffer->capacity) {
        buffer->capacity = 2 * (buffer->size + more) + 64;
        buffer->bytes = must(realloc(buffer->bytes, buffer->capacity));
    }
    return buffer->bytes + buffer->size;
}

/* Appends bytes, and leaves a NUL after them. */
static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    *(char *)mempcpy(buffer_reserve(buffer, size), bytes, size) = '\0';
    buffer->size += size;
}

/* Appends a code point in UTF-8, or U+FFFD if it is invalid. */
static inline void buffer_add_character(struct buffer *buffer, uint32_t code)
{
    utf8proc_uint8_t bytes[4];
    utf8proc_int32_t valid = utf8proc_codepoint_valid((int32_t)code) ? (int32_t)code : 0xfffd;
    buffer_add(buffer, bytes, (size_t)utf8proc_encode_char(valid, bytes));
}

/* Makes room for one more item in an array of `count`. The capacity follows from the count, so
 * nothing else may allocate the array. */
static inline void *grow_array(void *array, size_t count, size_t size)
{
    bool is_full = (count & (count - 1)) == 0;
    return is_full ? must(reallocarray(array, 2 * count + 1, size)) : array;
}

/* ---- Rows of text ---- */

/* Rows of text, end to end, as libknnd takes them. Zero the struct, and clear it before use. */
struct text_rows {
    struct buffer text;
    struct buffer starts; /* uint64_t[rows + 1]: offsets in the text */
};

static inline const uint64_t *text_rows_starts(const struct text_rows *texts)
{
    return (const void *)texts->starts.bytes;
}

/* Ends the current row. */
static inline void text_rows_end(struct text_rows *texts)
{
    buffer_add(&texts->starts, &(uint64_t){texts->text.size}, sizeof(uint64_t));
}

/* Appends a cell to the current row, after a space unless it is the first. */
static inline void text_rows_add_cell(struct text_rows *texts, const char *cell)
{
    uint64_t start = text_rows_starts(texts)[texts->starts.size / sizeof start - 1];
    if (texts->text.size > start && *cell != '\0')
        buffer_add(&texts->text, " ", 1);
    buffer_add(&texts->text, cell, strlen(cell));
}

/* Drops the rows, but keeps their memory. */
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
