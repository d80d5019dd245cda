#include "client/lib/token.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* Ends the search in something like /dev/zero. */
#define LONGEST_PREAMBLE ((size_t)1 << 20)

void token_wipe(struct token *token)
{
    explicit_bzero(token, sizeof *token);
}

/* Returns NULL, or why those bytes are no token. */
static const char *take(struct token *token, const char *text, size_t length)
{
    if (length == 0)
        return "is empty";
    for (size_t i = 0; i < length; i++) {
        if (text[i] <= ' ' || text[i] > '~')
            return "must be printable ASCII, without spaces";
    }
    if (length > LONGEST_TOKEN)
        return "is longer than 1,024 bytes";
    token_wipe(token);
    memcpy(token->text, text, length);
    return NULL;
}

bool token_set(struct token *token, const char *text, struct failure *failure)
{
    const char *problem = take(token, text, strlen(text));
    return problem == NULL || FAIL(failure, KNND_INVALID, "the token %s", problem);
}

/* Holds every buffer that the file passes through, so that one stroke wipes them. */
struct reader {
    FILE *file;
    char buffer[BUFSIZ];
    char line[2 * LONGEST_TOKEN]; /* a longer one is cut, and so still too long */
    size_t length, number, bytes;
};

static bool is_blank(int c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

/* Without the blanks around it. Returns false after the last. */
static bool read_line(struct reader *reader)
{
    const size_t mark = strlen(BYTE_ORDER_MARK);
    size_t length = 0;
    int c = EOF;
    reader->length = 0;
    reader->number++;
    while (reader->bytes++ < LONGEST_PREAMBLE && (c = getc(reader->file)) != EOF && c != '\n') {
        if (length < sizeof reader->line && (length > 0 || !is_blank(c)))
            reader->line[length++] = (char)c;
        if (length == mark && memcmp(reader->line, BYTE_ORDER_MARK, mark) == 0)
            reader->length = length = 0;
        else if (!is_blank(c))
            reader->length = length;
    }
    return c == '\n' || reader->length > 0;
}

static bool unreadable(const char *path, struct failure *failure)
{
    return FAIL(failure, KNND_INVALID, "cannot take a token from %s: %s", path, strerror(errno));
}

static bool find_token(struct reader *reader, struct token *token, const char *path,
                       struct failure *failure)
{
    bool found = false;
    while (!found && read_line(reader))
        found = reader->length > 0 && reader->line[0] != '#';
    if (ferror(reader->file))
        return unreadable(path, failure);
    if (!found)
        return FAIL(failure, KNND_INVALID, "%s holds no token", path);
    if (memchr(reader->line, '\0', reader->length) != NULL)
        return FAIL(failure, KNND_INVALID, "%s is UTF-16 or binary; save it as UTF-8", path);
    const char *problem = take(token, reader->line, reader->length);
    return problem == NULL ||
           FAIL(failure, KNND_INVALID, "%s, line %zu: the token %s", path, reader->number, problem);
}

bool token_read(struct token *token, const char *path, struct failure *failure)
{
    struct reader reader = {.file = fopen(path, "re")};
    if (reader.file == NULL)
        return unreadable(path, failure);
    setvbuf(reader.file, reader.buffer, _IOFBF, sizeof reader.buffer);
    bool ok = find_token(&reader, token, path, failure);
    fclose(reader.file);
    explicit_bzero(&reader, sizeof reader);
    return ok;
}
