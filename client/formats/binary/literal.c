#include "client/formats/binary/literal.h"

#include <ctype.h>

bool literal_token(const char **text, const char *token)
{
    *text += strspn(*text, " \t\r\n");
    bool found = strncmp(*text, token, strlen(token)) == 0;
    *text += found ? strlen(token) : 0;
    return found;
}

/* Of what follows a backslash. Returns the end of it. */
static const char *add_escaped(struct buffer *string, const char *at)
{
    size_t length = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
    char digits[9] = "";
    if (length == 0 || strspn(at + 1, "0123456789abcdef") < length) {
        buffer_add(string, at, 1);
        return at + 1;
    }
    memcpy(digits, at + 1, length);
    buffer_add_character(string, (uint32_t)strtoul(digits, NULL, 16));
    return at + 1 + length;
}

bool literal_string(const char **text, struct buffer *string)
{
    literal_token(text, "u"); /* Python 2's */
    if (!literal_token(text, "'") && !literal_token(text, "\""))
        return false;
    const char *at = *text;
    *buffer_reserve(string, 0) = '\0';
    while (*at != (*text)[-1] && *at != '\0') {
        if (at[0] == '\\' && at[1] != '\0')
            at = add_escaped(string, at + 1);
        else
            buffer_add(string, at++, 1);
    }
    *text = at + (*at != '\0');
    return *at != '\0';
}

bool literal_shape(const char **text, struct array_shape *shape)
{
    *shape = (struct array_shape){.first = 1, .rest = 1};
    if (!literal_token(text, "("))
        return false;
    for (; !literal_token(text, ")"); shape->axes++) {
        if (!isdigit((unsigned char)**text))
            return false;
        char *end;
        uint64_t *length = shape->axes == 0 ? &shape->first : &shape->rest;
        if (__builtin_mul_overflow(*length, strtoull(*text, &end, 10), length))
            *length = UINT64_MAX;
        *text = end;
        literal_token(text, "L"); /* Python 2's long */
        literal_token(text, ",");
    }
    return true;
}
