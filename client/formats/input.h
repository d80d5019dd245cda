/* Bytes from a file, a pipe or a decoder, with a look ahead. Failures are reported. */
#ifndef CLIENT_FORMATS_INPUT_H
#define CLIENT_FORMATS_INPUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UNKNOWN UINT64_MAX
#define MAX_ROW_SIZE ((size_t)64 << 20)
#define STANDARD_INPUT "standard input" /* its name */

struct input {
    const char *name; /* for messages */
    int fd;
    struct decoder *decoder; /* if there is one, it reads `source` in place of `fd` */
    struct input *source;
    uint64_t size; /* UNKNOWN unless it is the whole of a regular file */
    uint64_t consumed;
    bool at_eof;  /* the buffer holds all that is left */
    char *buffer; /* with a NUL after its end */
    size_t capacity, start, end;
};

struct decoder {
    /* Has room for 16 bytes or more. Sets `got` to 0 only at the end. */
    bool (*decode)(struct decoder *decoder, struct input *source, char *bytes, size_t room,
                   size_t *got);
    void (*free)(struct decoder *decoder);
};

/* "-" is standard input. Fills the buffer with the first megabyte. Close it even if this fails. */
bool input_open(struct input *input, const char *path);
void input_close(struct input *input);

/* Starts afresh on what the decoder, which it takes, makes of the rest. NULL fails. */
bool input_decode(struct input *input, struct decoder *decoder);

/* The bytes in the buffer that are yet to be taken. */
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

/* Makes those at least `size`, unless the input ends first. */
bool input_fill(struct input *input, size_t size);

bool input_starts_with(const struct input *input, const char *bytes);

/* The whole lines in the buffer, as an input that borrows them and is not to be closed. */
struct input input_sample(const struct input *input);

/* These set `got` to less than `size` only at the end. */
bool input_read(struct input *input, void *bytes, size_t size, size_t *got);
bool input_skip(struct input *input, uint64_t size, uint64_t *got);

/* Takes a line ended by LF, CRLF or CR, and sets `line` to NULL at the end. The length leaves out
 * the ending, or the NUL, that follows it. It is valid until the input is next used. */
bool input_line(struct input *input, const char **line, size_t *length);

/* If its size is unknown, makes what is left of it the whole of a temporary file. */
bool input_make_seekable(struct input *input);

/* After that, reads all `size` bytes from that far beyond what has been taken. */
bool input_read_at(struct input *input, uint64_t offset, void *bytes, size_t size);

/* How much of the file has been taken, from 0 to 1, or NaN. */
double input_progress(const struct input *input);

#endif
