#include "client/formats/input.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/formats/console.h"

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define BUFFER_SIZE ((size_t)256) /* so that small files reach its end */
#else
#define BUFFER_SIZE ((size_t)1 << 20)
#endif
#define MIN_ROOM 16 /* that a decoder needs */

static bool failed(const struct input *input)
{
    return COMPLAIN("%s: %s", input->name, strerror(errno));
}

static bool read_some(struct input *input, char *bytes, size_t room, size_t *got)
{
    if (input->decoder != NULL)
        return input->decoder->decode(input->decoder, input->source, bytes, room, got);
    ssize_t more = TEMP_FAILURE_RETRY(read(input->fd, bytes, room));
    *got = (size_t)MAX(more, 0);
    return more >= 0 || failed(input);
}

/* Unless the input ends, leaves less than MIN_ROOM unfilled. */
static bool read_most(struct input *input, char *bytes, size_t size, size_t *got)
{
    size_t more;
    for (*got = 0; size - *got >= MIN_ROOM && !input->at_eof; *got += more) {
        if (!read_some(input, bytes + *got, size - *got, &more))
            return false;
        input->at_eof = more == 0;
    }
    return true;
}

static bool refill(struct input *input)
{
    size_t kept = input_buffered(input), got;
    if (kept >= MAX_ROW_SIZE)
        return COMPLAIN("%s: a line is longer than %zu MiB", input->name, MAX_ROW_SIZE >> 20);
    if (input->capacity - kept < MIN_ROOM) {
        input->capacity = MAX(2 * input->capacity, BUFFER_SIZE);
        input->buffer = must(realloc(input->buffer, input->capacity + 1));
    }
    memmove(input->buffer, input_bytes(input), kept);
    bool ok = read_most(input, input->buffer + kept, input->capacity - kept, &got);
    input->start = 0;
    input->end = kept + got;
    input->buffer[input->end] = '\0';
    return ok;
}

bool input_open(struct input *input, const char *path)
{
    bool standard = strcmp(path, "-") == 0;
    *input = (struct input){.name = standard ? STANDARD_INPUT : path, .size = UNKNOWN};
    input->fd =
        standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (input->fd < 0 || fstat(input->fd, &status) != 0)
        return failed(input);
    if (S_ISREG(status.st_mode) && status.st_size > 0 && lseek(input->fd, 0, SEEK_CUR) == 0)
        input->size = (uint64_t)status.st_size;
    return refill(input);
}

static void close_origin(const struct input *input)
{
    if (input->fd >= 0)
        close(input->fd);
    if (input->decoder != NULL) {
        input->decoder->free(input->decoder);
        input_close(input->source);
        free(input->source);
    }
}

void input_close(struct input *input)
{
    close_origin(input);
    free(input->buffer);
}

bool input_decode(struct input *input, struct decoder *decoder)
{
    if (decoder == NULL)
        return false;
    struct input *source = allocate(1, sizeof *source);
    *source = *input;
    *input = (struct input){source->name, -1, decoder, source, .size = UNKNOWN};
    return refill(input);
}

bool input_fill(struct input *input, size_t size)
{
    while (input_buffered(input) < size && !input->at_eof) {
        if (!refill(input))
            return false;
    }
    return true;
}

bool input_starts_with(const struct input *input, const char *bytes)
{
    return strncmp(input_bytes(input), bytes, strlen(bytes)) == 0;
}

struct input input_sample(const struct input *input)
{
    struct input sample = *input;
    while (!input->at_eof && sample.end > sample.start && sample.buffer[sample.end - 1] != '\n' &&
           sample.buffer[sample.end - 1] != '\r')
        sample.end--;
    sample.at_eof = true;
    return sample;
}

/* Returns how many it took. */
static size_t copy_held(struct input *input, char *bytes, size_t most)
{
    size_t size = MIN(most, input_buffered(input));
    memcpy(bytes, input_bytes(input), size);
    input_consume(input, size);
    return size;
}

bool input_read(struct input *input, void *bytes, size_t size, size_t *got)
{
    size_t direct = 0;
    *got = copy_held(input, bytes, size);
    if (size - *got >= BUFFER_SIZE / 16 &&
        !read_most(input, (char *)bytes + *got, size - *got, &direct))
        return false;
    input->consumed += direct;
    *got += direct;
    if (!input_fill(input, size - *got))
        return false;
    *got += copy_held(input, (char *)bytes + *got, size - *got);
    return true;
}

bool input_skip(struct input *input, uint64_t size, uint64_t *got)
{
    for (*got = 0;;) {
        size_t step = MIN(size - *got, input_buffered(input));
        input_consume(input, step);
        *got += step;
        if (*got == size || input->at_eof)
            return true;
        if (!refill(input))
            return false;
    }
}

bool input_line(struct input *input, const char **line, size_t *length)
{
    for (size_t at = 0;;) {
        const char *text = input_bytes(input);
        size_t size = input_buffered(input);
        while (at < size && text[at] != '\n' && text[at] != '\r')
            at += 1 + strcspn(text + at + 1, "\n\r");
        /* One byte more, to tell CR from CRLF. */
        if (at + 1 < size || input->at_eof) {
            bool crlf = at + 1 < size && text[at] == '\r' && text[at + 1] == '\n';
            *line = size > 0 ? text : NULL;
            *length = at;
            input_consume(input, MIN(at + 1 + crlf, size));
            return true;
        }
        if (!refill(input))
            return false;
    }
}

static bool cannot_copy(const struct input *input)
{
    return COMPLAIN("cannot keep a copy of %s: %s; $TMPDIR says where", input->name,
                    strerror(errno));
}

static bool spool(struct input *input, FILE *file)
{
    while (input_buffered(input) > 0) {
        if (fwrite(input_bytes(input), input_buffered(input), 1, file) != 1 || fflush(file) != 0)
            return cannot_copy(input);
        input_consume(input, input_buffered(input));
        if (!refill(input))
            return false;
    }
    close_origin(input);
    input->decoder = NULL;
    input->source = NULL;
    input->fd = fcntl(fileno(file), F_DUPFD_CLOEXEC, 0);
    input->size = (uint64_t)ftello(file);
    input->consumed = 0;
    input->at_eof = false;
    return (lseek(input->fd, 0, SEEK_SET) == 0 || failed(input)) && refill(input);
}

/* Unlike tmpfile(), heeds $TMPDIR. */
static FILE *open_temporary(void)
{
    const char *folder = getenv("TMPDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/knn-XXXXXX",
             folder != NULL && *folder != '\0' ? folder : "/tmp");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return NULL;
    unlink(path);
    return must(fdopen(fd, "w"));
}

bool input_make_seekable(struct input *input)
{
    if (input->size != UNKNOWN)
        return true;
    FILE *file = open_temporary();
    if (file == NULL)
        return cannot_copy(input);
    bool ok = spool(input, file);
    fclose(file);
    return ok;
}

bool input_read_at(struct input *input, uint64_t offset, void *bytes, size_t size)
{
    ssize_t got = pread(input->fd, bytes, size, (off_t)(input->consumed + offset));
    if (got < 0)
        return failed(input);
    return (size_t)got == size || COMPLAIN("%s: it shrank while it was being read", input->name);
}

double input_progress(const struct input *input)
{
    if (input->source != NULL)
        return input_progress(input->source);
    return input->size != UNKNOWN ? MIN((double)input->consumed / (double)input->size, 1) : NAN;
}
