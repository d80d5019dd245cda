/* The interface that each file format implements, how a file's format is detected, and what the
 * formats call to build a table and to refuse a value. */
#ifndef CLIENT_FORMATS_FORMAT_H
#define CLIENT_FORMATS_FORMAT_H

#include "client/formats/table.h"

#define MAX_WIDTH (UINT32_C(1) << 16) /* columns */

struct format {
    /* Sets the table's reader and columns, and its number of rows if that is known. */
    bool (*open)(struct table *table, const struct hints *hints);
    /* Reads the chosen columns in the table's type, with the contract of table_read(). */
    bool (*read)(struct table *table, const struct table_rows *to, size_t capacity, size_t *rows);
    /* Frees the table's reader, even if `open` failed. May be NULL. */
    void (*close)(struct table *table);
    const void *variant; /* tells apart formats that share their functions */
};

extern const struct format csv_format, xyz_format, lines_format, npy_format, fits_format,
    las_format, ply_format, fvecs_format, ivecs_format, bvecs_format, fbin_format, ibin_format,
    u8bin_format, i8bin_format;

/* ---- Detection ---- */

/* Detects a file's format by its signature, or else by its extension, which the hints may replace.
 * Leaves the input decompressed, and text decoded. If the file cannot be read, tells the user what
 * to do and returns NULL. With `as_lines`, the file must be text and is read as plain lines. */
const struct format *format_detect(struct input *input, const struct hints *hints, bool as_lines);

/* If the file is of a known but unsupported format, binary or text, tells the user how to convert
 * it and returns true. */
bool unsupported_report(const struct input *input);

/* Tells the user how to convert LAZ, which only its header tells from LAS. */
void unsupported_report_laz(const struct input *input);

/* ---- Building a table ---- */

/* Adds an unnamed column of numbers. Returns NULL if there are too many. */
struct column *table_add_column(struct table *table);

/* Copies a word of the file as a column's name: printable, short enough, and in NFC. The caller
 * frees it. */
char *table_make_name(const char *word);

/* Copies a unit as a file states it, without brackets or quotes. Returns NULL for a placeholder
 * such as "---". The caller frees it. */
char *unit_copy(const char *text);

/* ---- Refusing a value ---- */

struct location {
    uint64_t line; /* or 0 */
    uint64_t row;  /* or UNKNOWN */
    uint32_t column;
};

/* Each tells the user what is wrong with a value, and returns false. */
bool table_refuse(const struct table *table, struct location at, const char *value,
                  const char *why);
bool table_refuse_missing(const struct table *table, struct location at, const char *value);

#define WOULD_ROUND                                                                      \
    "is an integer that float64 would round; subtract an offset first, leave it out by " \
    "--columns, or give --allow-rounding"

#endif
