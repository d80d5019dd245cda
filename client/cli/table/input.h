/* Bytes from a file or a pipe, with a look ahead at the first of them. Failures are reported. */
#ifndef CLIENT_CLI_TABLE_INPUT_H
#define CLIENT_CLI_TABLE_INPUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UNKNOWN UINT64_MAX

struct input {
    const char *name; /* for messages */
    int fd;
    uint64_t size;   /* UNKNOWN for a pipe */
    uint64_t origin; /* where in the file the input starts */
    uint64_t taken;
    bool drained; /* the buffer holds all that is left */
    char *buffer;
    size_t capacity, start, end;
};

/* "-" is standard input. Fills the buffer with the first megabyte. Close it even if this fails. */
bool input_open(struct input *input, const char *path);
void input_close(struct input *input);

bool input_starts_with(const struct input *input, const char *bytes);

/* An input of its own for the whole lines in that first megabyte. */
struct input input_sample(const struct input *input);

/* Sets `got` to less than `size` only at the end. */
bool input_read(struct input *input, void *bytes, size_t size, size_t *got);

/* Takes a line ended by LF, CRLF or CR, and sets `line` to NULL at the end. The text, without its
 * ending, is the caller's to change until the input is next used. */
bool input_line(struct input *input, char **line, size_t *length);

/* Lets input_read_at() follow, by moving what is left of a pipe to a temporary file. */
bool input_make_seekable(struct input *input);

/* Reads all `size` bytes, from that far beyond what has been taken. */
bool input_read_at(struct input *input, uint64_t offset, void *bytes, size_t size);

#endif
