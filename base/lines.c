#include "base/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_SIZE ((size_t)256 << 10)
#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Returns 0 or an errno. */
static int read_all(const char *path, char *text, size_t *size)
{
    /* Opening a pipe that nobody writes must not wait, but reading one that is written must. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno;
    int failure = fcntl(fd, F_SETFL, 0) == 0 ? 0 : errno;
    for (ssize_t got = 1; failure == 0 && got != 0 && *size < MAX_SIZE;) {
        got = read(fd, text + *size, MAX_SIZE - *size);
        if (got >= 0)
            *size += (size_t)got;
        else if (errno != EINTR)
            failure = errno;
    }
    close(fd);
    return *size == MAX_SIZE ? EFBIG : failure;
}

bool lines_open(struct lines *lines, const char *path, struct error *error)
{
    *lines = (struct lines){.text = calloc(1, MAX_SIZE)};
    if (lines->text == NULL)
        return error_no_memory(error);
    size_t size = 0;
    int failure = read_all(path, lines->text, &size);
    if (failure != 0)
        return FAIL(error, ERROR_INVALID, "cannot read %s: %s", path, strerror(failure));
    if (strlen(lines->text) != size)
        return FAIL(error, ERROR_INVALID, "%s is not plain text: save it as UTF-8", path);
    bool is_marked = strncmp(lines->text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0;
    lines->rest = lines->text + (is_marked ? strlen(BYTE_ORDER_MARK) : 0);
    return true;
}

char *lines_next(struct lines *lines)
{
    if (*lines->rest == '\0')
        return NULL;
    char *line = lines->rest + strspn(lines->rest, BLANKS), *end = line + strcspn(line, "\r\n");
    lines->rest = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
    while (end > line && strchr(BLANKS, end[-1]) != NULL)
        end--;
    *end = '\0';
    lines->number++;
    return line;
}

void lines_close(struct lines *lines)
{
    if (lines->text != NULL)
        explicit_bzero(lines->text, MAX_SIZE);
    free(lines->text);
}
