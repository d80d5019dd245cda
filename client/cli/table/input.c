#include "client/cli/table/input.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/console.h"

#define BUFFER_SIZE ((size_t)1 << 20)
#define LONGEST_LINE ((size_t)64 << 20)

static bool failed(const struct input *input)
{
    return COMPLAIN("%s: %s", input->name, strerror(errno));
}

static bool read_fully(struct input *input, char *bytes, size_t size, size_t *got)
{
    for (*got = 0; *got < size && !input->drained;) {
        ssize_t more = read(input->fd, bytes + *got, size - *got);
        if (more < 0 && errno != EINTR)
            return failed(input);
        input->drained = more == 0;
        *got += (size_t)MAX(more, 0);
    }
    return true;
}

static bool refill(struct input *input)
{
    size_t kept = input->end - input->start, got;
    if (kept >= LONGEST_LINE)
        return COMPLAIN("%s: a line is longer than %zu MiB", input->name, LONGEST_LINE >> 20);
    if (kept == input->capacity)
        input->buffer = must(realloc(input->buffer, input->capacity = 2 * kept + 1));
    memmove(input->buffer, input->buffer + input->start, kept);
    bool ok = read_fully(input, input->buffer + kept, input->capacity - kept, &got);
    input->start = 0;
    input->end = kept + got;
    return ok;
}

bool input_open(struct input *input, const char *path)
{
    bool standard = strcmp(path, "-") == 0;
    *input = (struct input){
        .name = standard ? "standard input" : path,
        .size = UNKNOWN,
        .buffer = allocate(BUFFER_SIZE, 1),
        .capacity = BUFFER_SIZE,
    };
    input->fd =
        standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (input->fd < 0 || fstat(input->fd, &status) != 0)
        return failed(input);
    off_t origin = lseek(input->fd, 0, SEEK_CUR);
    if (S_ISREG(status.st_mode) && origin >= 0 && origin < status.st_size) {
        input->origin = (uint64_t)origin;
        input->size = (uint64_t)(status.st_size - origin);
    }
    return refill(input);
}

void input_close(struct input *input)
{
    if (input->fd >= 0)
        close(input->fd);
    free(input->buffer);
}

bool input_starts_with(const struct input *input, const char *bytes)
{
    return input->end >= strlen(bytes) && memcmp(input->buffer, bytes, strlen(bytes)) == 0;
}

static bool ends_line(char c)
{
    return c == '\n' || c == '\r';
}

struct input input_sample(const struct input *input)
{
    const char *first = input->buffer + input->start;
    size_t size = input->end - input->start;
    while (!input->drained && size > 0 && !ends_line(first[size - 1]))
        size--;
    char *copy = memcpy(allocate(size, 1), first, size);
    return (struct input){
        .name = input->name, .fd = -1, .drained = true, .buffer = copy, .end = size};
}

static void take(struct input *input, size_t size)
{
    input->start += size;
    input->taken += size;
}

bool input_read(struct input *input, void *bytes, size_t size, size_t *got)
{
    size_t buffered = MIN(size, input->end - input->start);
    memcpy(bytes, input->buffer + input->start, buffered);
    take(input, buffered);
    bool ok = read_fully(input, (char *)bytes + buffered, size - buffered, got);
    input->taken += *got;
    *got += buffered;
    return ok;
}

bool input_line(struct input *input, char **line, size_t *length)
{
    for (size_t at = 0;;) {
        char *text = input->buffer + input->start;
        size_t size = input->end - input->start;
        while (at < size && !ends_line(text[at]))
            at++;
        /* One byte more, to tell CR from CRLF. */
        if (at + 1 < size || input->drained) {
            bool crlf = at + 1 < size && text[at] == '\r' && text[at + 1] == '\n';
            *line = size > 0 ? text : NULL;
            *length = at;
            take(input, MIN(at + 1 + crlf, size));
            return true;
        }
        if (!refill(input))
            return false;
    }
}

static bool spool(struct input *input, FILE *file)
{
    while (input->start < input->end) {
        size_t size = input->end - input->start;
        if (fwrite(input->buffer + input->start, 1, size, file) != size || fflush(file) != 0)
            return COMPLAIN("cannot keep a copy of %s: %s", input->name, strerror(errno));
        input->start = input->end;
        if (!refill(input))
            return false;
    }
    input->size = (uint64_t)ftello(file);
    input->origin = input->taken = 0;
    return dup3(fileno(file), input->fd, O_CLOEXEC) >= 0 || failed(input);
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
        return COMPLAIN("cannot keep a copy of %s: %s", input->name, strerror(errno));
    bool ok = spool(input, file);
    fclose(file);
    return ok;
}

bool input_read_at(struct input *input, uint64_t offset, void *bytes, size_t size)
{
    ssize_t got = pread(input->fd, bytes, size, (off_t)(input->origin + input->taken + offset));
    if (got < 0)
        return failed(input);
    return (size_t)got == size || COMPLAIN("%s: it shrank while it was being read", input->name);
}
