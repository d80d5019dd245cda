#include "client/formats/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>

/* Of a character in any encoding, with any escape sequence before it. */
#define MAX_CHARACTER_SIZE 16

/* Returns NULL, and says why, if the system lacks that encoding. */
static iconv_t open_converter(const char *name)
{
    iconv_t converter = iconv_open("UTF-8", name);
    if ((intptr_t)converter != -1)
        return converter;
    say("cannot convert from %s: %s", name, strerror(errno));
    return NULL;
}

bool encoding_convert(const char *name, struct buffer *text)
{
    iconv_t converter = open_converter(name);
    if (converter == NULL)
        return false;
    size_t left = text->size, room = 4 * left + MAX_CHARACTER_SIZE;
    struct buffer converted = {0};
    char *from = text->bytes, *to = buffer_reserve(&converted, room);
    bool ok = iconv(converter, &from, &left, &to, &room) != (size_t)-1 &&
              iconv(converter, NULL, NULL, &to, &room) != (size_t)-1;
    iconv_close(converter);
    *to = '\0';
    converted.size = (size_t)(to - converted.bytes);
    free(ok ? text->bytes : converted.bytes);
    *text = ok ? converted : *text;
    return ok;
}

/* ---- Whole files ---- */

struct iconv_decoder {
    struct decoder decoder;
    const char *name;
    iconv_t converter;
};

static bool decode_text(struct decoder *decoder, struct input *source, char *bytes, size_t room,
                        size_t *got)
{
    const struct iconv_decoder *text = (struct iconv_decoder *)decoder;
    char *to = bytes;
    /* An escape sequence yields nothing, so it may take several turns. */
    for (size_t used = 1; to == bytes && used > 0;) {
        if (!input_fill(source, MAX_CHARACTER_SIZE))
            return false;
        char *from = input_bytes(source);
        size_t left = input_buffered(source);
        iconv(text->converter, left > 0 ? &from : NULL, &left, &to, &room);
        used = input_buffered(source) - left;
        input_consume(source, used);
    }
    *got = (size_t)(to - bytes);
    return *got > 0 || input_buffered(source) == 0 ||
           COMPLAIN("%s: its %s is %s at byte %" PRIu64, source->name, text->name,
                    errno == EINVAL ? "truncated" : "damaged, or of another encoding,",
                    source->consumed);
}

static void free_text_decoder(struct decoder *decoder)
{
    iconv_close(((struct iconv_decoder *)decoder)->converter);
    free(decoder);
}

/* Or NULL. */
static const char *bom_encoding(const struct input *input)
{
    static const struct {
        const char *bytes;
        size_t size;
        const char *name;
    } marks[] = {
        {BYTE_ORDER_MARK, 3, "UTF-8"},   {"\xff\xfe\0\0", 4, "UTF-32LE"},
        {"\0\0\xfe\xff", 4, "UTF-32BE"}, {"\xff\xfe", 2, "UTF-16LE"},
        {"\xfe\xff", 2, "UTF-16BE"},
    };
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++) {
        if (input_buffered(input) >= marks[i].size &&
            memcmp(input_bytes(input), marks[i].bytes, marks[i].size) == 0)
            return marks[i].name;
    }
    return NULL;
}

bool encoding_decode(struct input *input, const char *name)
{
    const char *marked = bom_encoding(input);
    name = marked != NULL ? marked : name;
    if (name == NULL || strcasecmp(name, "UTF-8") == 0 || strcasecmp(name, "UTF8") == 0)
        return true;
    iconv_t converter = open_converter(name);
    if (converter == NULL)
        return false;
    struct iconv_decoder *text = allocate(1, sizeof *text);
    *text = (struct iconv_decoder){{decode_text, free_text_decoder}, name, converter};
    return input_decode(input, &text->decoder);
}
