/* What a table needs of each kind of file. */
#ifndef CLIENT_FORMATS_FORMAT_H
#define CLIENT_FORMATS_FORMAT_H

#include "client/formats/table.h"

#define MAX_WIDTH (UINT32_C(1) << 16)

struct format {
    /* Sets the table's reader and columns, and its rows if they are known. */
    bool (*open)(struct table *table, const struct hints *hints);
    /* As table_read(), with the columns taken and in the table's type. */
    bool (*read)(struct table *table, const struct table_rows *to, size_t capacity, size_t *rows);
    /* Called even if `open` failed. */
    void (*close)(struct table *table);
    const void *variant; /* for formats that share those */
};

extern const struct format csv_format, xyz_format, lines_format, npy_format, fits_format,
    las_format, ply_format, fvecs_format, ivecs_format, bvecs_format, fbin_format, ibin_format,
    u8bin_format, i8bin_format;

/* Adds a column of numbers without a name. Returns NULL if there are too many. */
struct column *table_add_column(struct table *table);

/* A copy of a file's word that is fit to be a column's name, in NFC. To free(). */
char *table_make_name(const char *word);

struct location {
    uint64_t line; /* or 0 */
    uint64_t row;  /* or UNKNOWN */
    uint32_t column;
};

/* These say what is wrong with a value, and return false. */
bool table_refuse(const struct table *table, struct location at, const char *value,
                  const char *why);
bool table_refuse_missing(const struct table *table, struct location at, const char *value);
bool table_refuse_rounded(const struct table *table, struct location at, const char *value);

#endif
