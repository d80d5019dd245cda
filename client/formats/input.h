/* A buffered stream of bytes from a file or a pipe, which may pass through gzip and iconv on the
 * way. A function that returns false has told the user why. */
#ifndef CLIENT_FORMATS_INPUT_H
#define CLIENT_FORMATS_INPUT_H

#include "client/formats/buffer.h"

#define UNKNOWN UINT64_MAX /* as a size or a count */
#define MAX_ROW_SIZE ((size_t)64 << 20)
#define STANDARD_INPUT "standard input" /* as a name */

struct input {
    const char *name; /* for messages */
    int fd;
    struct decoder *decoder; /* if not NULL, it reads `source`, and there is no `fd` */
    struct input *source;
    uint64_t size; /* UNKNOWN unless the input is the whole of a regular file */
    uint64_t consumed;
    bool at_eof;  /* all that remains is in the buffer */
    char *buffer; /* has a NUL at `end` */
    size_t capacity, start, end;
};

/* Opens a path, or "-" for standard input, and buffers its first megabyte. Close the input even if
 * this fails. */
bool input_open(struct input *input, const char *path);
void input_close(struct input *input);

/* The buffered bytes that are not yet consumed. */
static inline char *input_bytes(const struct input *input)
{
    return input->buffer + input->start;
}

static inline size_t input_buffered(const struct input *input)
{
    return input->end - input->start;
}

static inline void input_consume(struct input *input, size_t size)
{
    input->start += size;
    input->consumed += size;
}

/* Buffers at least `size` bytes, unless the input ends first. */
bool input_fill(struct input *input, size_t size);

bool input_starts_with(const struct input *input, const char *bytes);

/* Whether the buffer has these bytes, which may include NULs, at an offset. */
bool input_has_at(const struct input *input, size_t offset, const char *bytes, size_t size);

/* Returns a view of the whole lines in the buffer, for looking ahead. Reading the view cannot fail,
 * and consumes nothing of the input. Do not close it. */
struct input input_sample(const struct input *input);

/* Both set `got` to less than `size` only at the end. */
bool input_read(struct input *input, void *bytes, size_t size, size_t *got);
bool input_skip(struct input *input, uint64_t size, uint64_t *got);

/* Consumes a line that ends in LF, CRLF or CR, or sets `line` to NULL at the end. The length leaves
 * out the ending, or the NUL, that follows the line. It is valid until the input is next used. */
bool input_line(struct input *input, const char **line, size_t *length);

/* Copies the rest of an input of unknown size to a temporary file, and reads that instead. */
bool input_make_seekable(struct input *input);

/* Reads exactly `size` bytes of a seekable input, at an offset from its first unconsumed byte. */
bool input_read_at(struct input *input, uint64_t offset, void *bytes, size_t size);

/* The fraction of the file that has been consumed, or NaN. */
double input_progress(const struct input *input);

/* ---- Decoding ---- */

#define GZIP_MAGIC "\x1f\x8b\x08"
#define BYTE_ORDER_MARK "\ufeff"

/* The end of a message about some text. */
#define NOT_UTF8 "is not UTF-8; name the file's encoding, as in --encoding windows-1252"

/* Inflates the rest of the input. It may have many gzip members, as bgzip and `cat` make. */
bool input_decode_gzip(struct input *input);

/* Converts the rest of the input to UTF-8, from the encoding that its byte-order mark shows, or
 * else the named one. With neither it is left alone, so bytes that nobody uses may be invalid. */
bool input_decode_text(struct input *input, const char *encoding);

/* Consumes a UTF-8 byte-order mark, if one is next. */
void input_skip_bom(struct input *input);

/* Converts a short text to UTF-8. If it is not of that encoding, leaves it and returns false
 * without a message. */
bool convert_to_utf8(const char *encoding, struct buffer *text);

#endif
