#include "base/text.h"

#include <stdint.h>
#include <string.h>
#include <sys/param.h>

/* The length in bytes of the first character, or 0 if it is a control character or bad UTF-8. */
static size_t character_length(const char *text)
{
    static const uint32_t smallest[] = {0, 0, 0xa0, 0x800, 0x10000}; /* 0x80 to 0x9f are controls */
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return bytes[0] >= ' ' && bytes[0] != 0x7f;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;

    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code = bytes[0] & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

static size_t plain_length(const char *text)
{
    size_t length = 0;
    for (size_t next; (next = character_length(text + length)) > 0;)
        length += next;
    return length;
}

bool text_is_plain(const char *text)
{
    return text[plain_length(text)] == '\0';
}

bool text_run_is_utf8(const char *text, size_t size)
{
    for (size_t at = 0, length; at < size; at += length) {
        length = 1;
        if ((unsigned char)text[at] < 0x80)
            continue;
        unsigned char bytes[4] = {0};
        memcpy(bytes, text + at, MIN(size - at, sizeof bytes));
        bool is_high_control = bytes[0] == 0xc2 && (bytes[1] & 0xe0) == 0x80;
        length = is_high_control ? 2 : character_length((const char *)bytes);
        if (length == 0)
            return false;
    }
    return true;
}

bool text_is_utf8(const char *text)
{
    return text_run_is_utf8(text, strlen(text));
}

void text_make_plain(char *text)
{
    while (*(text += plain_length(text)) != '\0')
        *text = '?';
}
