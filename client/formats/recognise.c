#include "client/formats/recognise.h"

#include <sys/param.h>

#include "client/formats/advice.h"
#include "client/formats/encoding.h"
#include "client/formats/gzip.h"

#define LONGEST_EXTENSION 15

static const struct kind {
    const char *extension;
    const struct format *format;
    const char *signature;
    bool is_text; /* or starts as text */
} kinds[] = {
    {"csv", &csv_format, NULL, true},          {"tsv", &csv_format, NULL, true},
    {"txt", &csv_format, NULL, true},          {"xyz", &xyz_format, NULL, true},
    {"pts", &xyz_format, NULL, true},          {"npy", &npy_format, "\x93NUMPY", false},
    {"fits", &fits_format, "SIMPLE  =", true}, {"fit", &fits_format, "SIMPLE  =", true},
    {"las", &las_format, "LASF", false},       {"laz", &las_format, "LASF", false},
    {"ply", &ply_format, "ply\n", true},       {"ply", &ply_format, "ply\r", true},
    {"ply", &ply_format, "ply \n", true},      {"fvecs", &fvecs_format, NULL, false},
    {"ivecs", &ivecs_format, NULL, false},     {"bvecs", &bvecs_format, NULL, false},
    {"fbin", &fbin_format, NULL, false},       {"ibin", &ibin_format, NULL, false},
    {"u8bin", &u8bin_format, NULL, false},     {"i8bin", &i8bin_format, NULL, false},
};

#define KINDS (sizeof kinds / sizeof *kinds)

static const struct kind *by_extension(const char *extension)
{
    for (const struct kind *kind = kinds; kind < kinds + KINDS; kind++) {
        if (strcasecmp(kind->extension, extension) == 0)
            return kind;
    }
    return NULL;
}

bool format_is_extension(const char *extension)
{
    return by_extension(extension) != NULL;
}

static bool ends_with(const char *name, size_t length, const char *suffix)
{
    size_t size = strlen(suffix);
    return length > size && strncasecmp(name + length - size, suffix, size) == 0;
}

/* That before any .gz. */
static void find_extension(const char *name, char extension[LONGEST_EXTENSION + 1])
{
    size_t length = strlen(name);
    length -= ends_with(name, length, ".gz") ? strlen(".gz") : 0;
    const char *dot = memrchr(name, '.', length);
    size_t size = dot != NULL ? MIN((size_t)(name + length - dot - 1), LONGEST_EXTENSION) : 0;
    *(char *)mempcpy(extension, dot != NULL ? dot + 1 : "", size) = '\0';
}

/* A stray control character is for the reader of text to place by its line. */
static bool looks_like_text(const struct input *input)
{
    const uint8_t *bytes = (const uint8_t *)input_bytes(input);
    size_t size = MIN(input_held(input), 4096), controls = 0;
    for (size_t at = 0; at < size; at++)
        controls += bytes[at] < '\t' || (bytes[at] > '\r' && bytes[at] < '\x1a');
    return controls <= 2 + size / 64;
}

/* A table of text may have a column called LASF. */
static const struct kind *by_signature(const struct input *input)
{
    for (const struct kind *kind = kinds; kind < kinds + KINDS; kind++) {
        if (kind->signature != NULL && input_starts_with(input, kind->signature) &&
            (kind->is_text || kind->signature[0] & 0x80 || !looks_like_text(input)))
            return kind;
    }
    return NULL;
}

static bool is_bare(const struct kind *kind)
{
    return kind != NULL && kind->signature == NULL && !kind->is_text;
}

/* An fbin starts with its number of rows, which can look like anything. */
static bool decompress(struct input *input, const char *extension)
{
    bool is_named_bare =
        is_bare(by_extension(extension)) && ends_with(input->name, strlen(input->name), extension);
    return is_named_bare || !input_starts_with(input, GZIP_MAGIC) ||
           input_decode(input, gzip_decoder());
}

static bool prepare_text(struct input *input, const struct kind *named, const struct hints *hints)
{
    /* Decoding would spoil the signature of a binary file, and reveals that of a text. */
    if ((!looks_like_text(input) && advice_give(input)) ||
        !encoding_decode(input, hints->encoding) || (hints->format == NULL && advice_give(input)))
        return false;
    /* Or a download that failed at once would pass for a table without rows. */
    bool has_lines = looks_like_text(input) && strpbrk(input_bytes(input), "\r\n") != NULL;
    if (named != NULL && named->signature != NULL && !has_lines)
        return COMPLAIN("%s: it does not start as a .%s file does, so it is truncated or damaged",
                        input->name, named->extension);
    return looks_like_text(input) ||
           COMPLAIN("%s: it is not text, .npy, FITS, LAS or PLY; if it is fvecs, fbin or the like, "
                    "say so by --format, and if it is UTF-16 without a byte-order mark, by "
                    "--encoding",
                    input->name);
}

const struct format *recognise(struct input *input, const struct hints *hints)
{
    char own[LONGEST_EXTENSION + 1];
    find_extension(input->name, own);
    if (!decompress(input, own))
        return NULL;
    const struct kind *named = by_extension(hints->format != NULL ? hints->format : own);
    const struct kind *signed_as = by_signature(input);
    if (signed_as != NULL)
        return signed_as->format;
    if (is_bare(named))
        return named->format;
    if (!prepare_text(input, named, hints))
        return NULL;
    return named != NULL && named->signature == NULL ? named->format : &csv_format;
}

const struct format *recognise_lines(struct input *input, const struct hints *hints)
{
    char own[LONGEST_EXTENSION + 1];
    find_extension(input->name, own);
    if (!decompress(input, own) || !encoding_decode(input, hints->encoding))
        return NULL;
    /* Only by its name, because a line may say anything. */
    const struct kind *named = by_extension(own);
    if (named != NULL && strcasecmp(own, "txt") != 0)
        say("%s: it is named as a table is; say by --columns which hold the text, or give it as "
            "standard input to take whole lines",
            input->name);
    else if (looks_like_text(input))
        return &lines_format;
    else if (!advice_give(input))
        say("%s: it is not text; if it is a table, say by --columns which hold the text, and if it "
            "is UTF-16 without a byte-order mark, give --encoding",
            input->name);
    return NULL;
}
