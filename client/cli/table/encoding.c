#include "client/cli/table/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>

#include "proto/text.h"

#define LONGEST_CHARACTER 4
#define REPLACEMENT 0xfffd

const char *encoding_detect_wide(const struct input *input)
{
    /* A mark; or else ASCII, which is '.' here. */
    static const struct {
        char start[9];
        size_t size;
        const char *name;
    } signs[] = {
        {"\xff\xfe\0\0", 4, "UTF-32LE"}, {"\0\0\xfe\xff", 4, "UTF-32BE"},
        {"\xff\xfe", 2, "UTF-16LE"},     {"\xfe\xff", 2, "UTF-16BE"},
        {".\0.\0.\0.\0", 8, "UTF-16LE"}, {"\0.\0.\0.\0.", 8, "UTF-16BE"},
    };
    char start[8] = "";
    for (size_t at = 0; at < sizeof start && at < input_held(input); at++) {
        char c = input_bytes(input)[at];
        start[at] = (char)((c >= ' ' && c <= '~') || (c >= '\t' && c <= '\r') ? '.' : c);
    }
    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++) {
        if (input_held(input) >= signs[i].size && memcmp(start, signs[i].start, signs[i].size) == 0)
            return signs[i].name;
    }
    return NULL;
}

struct wide {
    struct decoder decoder;
    const char *name;
    iconv_t converter;
};

static bool decode(struct decoder *decoder, struct input *source, char *bytes, size_t room,
                   size_t *got)
{
    const struct wide *wide = (struct wide *)decoder;
    if (!input_want(source, LONGEST_CHARACTER))
        return false;
    char *from = input_bytes(source), *to = bytes;
    size_t left = input_held(source);
    iconv(wide->converter, &from, &left, &to, &room);
    input_take(source, input_held(source) - left);
    *got = (size_t)(to - bytes);
    return *got > 0 || left == 0 ||
           COMPLAIN("%s: its %s is %s at byte %" PRIu64, source->name, wide->name,
                    errno == EINVAL ? "truncated" : "damaged", source->taken);
}

static void free_wide(struct decoder *decoder)
{
    iconv_close(((struct wide *)decoder)->converter);
    free(decoder);
}

struct decoder *encoding_decoder(const char *name)
{
    iconv_t converter = iconv_open("UTF-8", name);
    if ((intptr_t)converter == -1) {
        say("cannot convert from %s: %s", name, strerror(errno));
        return NULL;
    }
    struct wide *wide = allocate(1, sizeof *wide);
    *wide = (struct wide){{decode, free_wide}, name, converter};
    return &wide->decoder;
}

void encoding_add_character(struct buffer *buffer, uint32_t code)
{
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        code = REPLACEMENT;
    uint8_t bytes[LONGEST_CHARACTER];
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t at = size - 1; at > 0; at--, code >>= 6)
        bytes[at] = 0x80 | (code & 0x3f);
    bytes[0] = (uint8_t)(leads[size] | code);
    buffer_add(buffer, bytes, size);
}

static uint32_t from_latin(uint8_t byte)
{
    static const uint16_t windows[32] = u"€�‚ƒ„…†‡ˆ‰Š‹Œ�Ž��‘’“”•–—˜™š›œ�žŸ";
    return byte >= 0x80 && byte < 0xa0 ? windows[byte - 0x80] : byte;
}

bool encoding_add_narrow(struct buffer *buffer, const char *text, size_t size)
{
    size_t before = buffer->size;
    buffer_add(buffer, text, size);
    uint8_t any = 0;
    for (size_t at = 0; at < size; at++)
        any |= (uint8_t)text[at];
    if (any < 0x80 || text_is_utf8(buffer->bytes + before))
        return true;
    buffer->size = before;
    for (size_t at = 0; at < size; at++)
        encoding_add_character(buffer, from_latin((uint8_t)text[at]));
    return false;
}
