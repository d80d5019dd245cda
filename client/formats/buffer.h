/* Memory that grows. */
#ifndef CLIENT_FORMATS_BUFFER_H
#define CLIENT_FORMATS_BUFFER_H

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "client/formats/console.h"

/* Zeroed is empty. */
struct buffer {
    char *bytes; /* to free() */
    size_t size, capacity;
};

/* Returns its end, where there is then room for that many more and a NUL. */
static inline char *buffer_reserve(struct buffer *buffer, size_t more)
{
    if (buffer->bytes == NULL || buffer->size + more >= buffer->capacity) {
        buffer->capacity = 2 * (buffer->size + more) + 64;
        buffer->bytes = must(realloc(buffer->bytes, buffer->capacity));
    }
    return buffer->bytes + buffer->size;
}

/* Leaves a NUL after them. */
static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    *(char *)mempcpy(buffer_reserve(buffer, size), bytes, size) = '\0';
    buffer->size += size;
}

/* In UTF-8; or U+FFFD, if there is no character of that number. */
static inline void buffer_add_character(struct buffer *buffer, uint32_t code)
{
    utf8proc_uint8_t bytes[4];
    utf8proc_int32_t valid = utf8proc_codepoint_valid((int32_t)code) ? (int32_t)code : 0xfffd;
    buffer_add(buffer, bytes, (size_t)utf8proc_encode_char(valid, bytes));
}

/* Returns an array that has grown only by this, with room for one more than its `count` items. */
static inline void *grow_array(void *array, size_t count, size_t size)
{
    bool is_full = (count & (count - 1)) == 0;
    return is_full ? must(reallocarray(array, 2 * count + 1, size)) : array;
}

#endif
