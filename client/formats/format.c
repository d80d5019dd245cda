#include "client/formats/format.h"

#include <fnmatch.h>
#include <sys/param.h>

#define MAX_EXTENSION_LENGTH 15

static const struct file_type {
    const char *extension;
    const struct format *format;
    const char *signature;
    bool is_text; /* or starts as text */
} file_types[] = {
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

#define FILE_TYPE_COUNT (sizeof file_types / sizeof *file_types)

static const struct file_type *by_extension(const char *extension)
{
    for (const struct file_type *type = file_types; type < file_types + FILE_TYPE_COUNT; type++) {
        if (strcasecmp(type->extension, extension) == 0)
            return type;
    }
    return NULL;
}

bool format_is_extension(const char *extension)
{
    return by_extension(extension) != NULL;
}

bool name_matches(const char *name, const char *pattern)
{
    return fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool ends_with(const char *name, size_t length, const char *suffix)
{
    size_t size = strlen(suffix);
    return length > size && strncasecmp(name + length - size, suffix, size) == 0;
}

/* Copies a name's extension, ignoring any .gz. */
static void find_extension(const char *name, char extension[MAX_EXTENSION_LENGTH + 1])
{
    size_t length = strlen(name);
    length -= ends_with(name, length, ".gz") ? strlen(".gz") : 0;
    const char *dot = memrchr(name, '.', length);
    size_t size = dot != NULL ? MIN((size_t)(name + length - dot - 1), MAX_EXTENSION_LENGTH) : 0;
    *(char *)mempcpy(extension, dot != NULL ? dot + 1 : "", size) = '\0';
}

/* Allows a few control characters, which the reader of text will report with their line. */
static bool looks_like_text(const struct input *input)
{
    const uint8_t *bytes = (const uint8_t *)input_bytes(input);
    size_t size = MIN(input_buffered(input), 4096), controls = 0;
    for (size_t at = 0; at < size; at++)
        controls += bytes[at] < '\t' || (bytes[at] > '\r' && bytes[at] < '\x1a');
    return controls <= 2 + size / 64;
}

/* A binary format's signature of plain letters counts only in a binary file, as a CSV may have a
 * column called LASF. */
static const struct file_type *by_signature(const struct input *input)
{
    for (const struct file_type *type = file_types; type < file_types + FILE_TYPE_COUNT; type++) {
        if (type->signature != NULL && input_starts_with(input, type->signature) &&
            (type->is_text || type->signature[0] & 0x80 || !looks_like_text(input)))
            return type;
    }
    return NULL;
}

/* Whether it is a binary format without a signature, such as fvecs. */
static bool is_raw_binary(const struct file_type *type)
{
    return type != NULL && type->signature == NULL && !type->is_text;
}

/* Inflates gzip. A file named as raw binary is left alone: an fbin starts with its number of rows,
 * which can look like gzip's magic. */
static bool decompress(struct input *input, const char *extension)
{
    bool is_named_raw = is_raw_binary(by_extension(extension)) &&
                        ends_with(input->name, strlen(input->name), extension);
    return is_named_raw || !input_starts_with(input, GZIP_MAGIC) || input_decode_gzip(input);
}

static bool prepare_text(struct input *input, const struct file_type *named,
                         const struct hints *hints)
{
    /* Look for an unsupported format twice: decoding spoils a binary file's signature, and reveals
     * that of a text. */
    if ((!looks_like_text(input) && unsupported_report(input)) ||
        !input_decode_text(input, hints->encoding) ||
        (hints->format == NULL && unsupported_report(input)))
        return false;
    /* A download that failed at once must not pass for a table without rows. */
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

static const struct format *detect_table(struct input *input, const struct hints *hints,
                                         const char *extension)
{
    const struct file_type *named = by_extension(hints->format != NULL ? hints->format : extension);
    const struct file_type *detected = by_signature(input);
    if (detected != NULL)
        return detected->format;
    if (is_raw_binary(named))
        return named->format;
    if (!prepare_text(input, named, hints))
        return NULL;
    return named != NULL && named->signature == NULL ? named->format : &csv_format;
}

static const struct format *detect_lines(struct input *input, const struct hints *hints,
                                         const char *extension)
{
    if (!input_decode_text(input, hints->encoding))
        return NULL;
    /* A table is told only by its name here, because a line may say anything. */
    const struct file_type *named = by_extension(extension);
    if (named != NULL && strcasecmp(extension, "txt") != 0)
        say("%s: it is named as a table is; say by --columns which hold the text, or give it as "
            "standard input to take whole lines",
            input->name);
    else if (looks_like_text(input))
        return &lines_format;
    else if (!unsupported_report(input))
        say("%s: it is not text; if it is a table, say by --columns which hold the text, and if it "
            "is UTF-16 without a byte-order mark, give --encoding",
            input->name);
    return NULL;
}

const struct format *format_detect(struct input *input, const struct hints *hints, bool as_lines)
{
    char extension[MAX_EXTENSION_LENGTH + 1];
    find_extension(input->name, extension);
    if (!decompress(input, extension))
        return NULL;
    return (as_lines ? detect_lines : detect_table)(input, hints, extension);
}
