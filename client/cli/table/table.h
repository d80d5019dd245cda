/* Some columns of a file of numbers, read from first row to last. Failures are reported. */
#ifndef CLIENT_CLI_TABLE_TABLE_H
#define CLIENT_CLI_TABLE_TABLE_H

#include "client/cli/table/input.h"
#include "client/reals.h"

enum header {
    HEADER_DETECT,
    HEADER_PRESENT,
    HEADER_ABSENT,
};

#define NO_COLUMN UINT32_MAX

/* Columns are given by name or by number. */
struct table_options {
    const char *columns;        /* joined by commas; NULL takes every other numeric one */
    const char *labels, *radii; /* a column to read beside the coordinates, or NULL */
    enum header header;
    knnd_type type;    /* 0 for the one that suits the file */
    bool may_be_blank; /* a text without rows or header opens, with no dimensions */
};

enum content {
    CONTENT_NUMBERS,
    CONTENT_TEXT,
    CONTENT_NOTHING,
};

struct column {
    char *name; /* NULL if the file has no names */
    enum content content;
};

struct table {
    knnd_type type;
    uint32_t dimensions;
    uint32_t *taken;                      /* [dimension]: its column */
    bool guessed;                         /* nobody chose those */
    uint32_t label_column, radius_column; /* or NO_COLUMN */
    uint64_t rows;                        /* or UNKNOWN */
    uint64_t rows_read;

    /* The file as a whole. */
    struct input input;
    const struct format *format;
    void *reader; /* the format's own */
    struct column *columns;
    uint32_t width;
};

/* Where rows are read to. `labels` and `radii` are NULL unless the table has such a column. A row
 * that is no point may lack either, and gets 0. */
struct table_rows {
    void *points;
    int64_t *labels;
    double *radii;
};

/* "-" is standard input. Returns NULL if it fails. */
struct table *table_open(const char *path, const struct table_options *options);

/* NULL is ignored. */
void table_close(struct table *table);

/* Sets `rows` to less than `capacity` only at the end. */
bool table_read(struct table *table, const struct table_rows *to, size_t capacity, size_t *rows);

/* Reads up to `most` points into memory to free(). Returns NULL if it fails. */
void *table_read_all(struct table *table, size_t most, size_t *rows);

static inline size_t table_row_size(const struct table *table)
{
    return table->dimensions * real_size(table->type);
}

/* Whether all of that row's coordinates are finite. */
bool table_is_point(const struct table *table, const struct table_rows *rows, size_t row);

/* NULL if the file has no names. */
static inline const char *table_name(const struct table *table, uint32_t dimension)
{
    return table->columns[table->taken[dimension]].name;
}

/* How much has been read, from 0 to 1, or NaN. */
double table_progress(const struct table *table);

#endif
