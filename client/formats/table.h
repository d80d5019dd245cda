/* Some columns of a file, read from first row to last: open it, settle its columns, and read.
 * Failures are reported. */
#ifndef CLIENT_FORMATS_TABLE_H
#define CLIENT_FORMATS_TABLE_H

#include "client/common/dtype.h"
#include "client/formats/angle.h"
#include "client/formats/hints.h"
#include "client/formats/input.h"
#include "client/formats/passthrough.h"
#include "client/formats/texts.h"

#define NO_COLUMN UINT32_MAX
#define AXES 3
#define MAX_UNIT_LENGTH 63 /* that an index keeps */

/* Columns are given by name or by number. */
struct table_options {
    struct hints hints;
    const char *labels, *radii; /* a column to read beside the coordinates, or NULL */
    const char *kept;           /* any to copy as text, joined by commas, or NULL */
    bool may_be_blank;          /* a text without rows or header opens, with no columns */
    bool as_lines;              /* it is no table: each whole line is a row, of one column */
};

/* Those before CONTENT_TEXT can be coordinates. */
enum content {
    CONTENT_NUMBERS,
    CONTENT_ANGLES,  /* that are not plain numbers; or times of day */
    CONTENT_VECTORS, /* in a cell each. Their components are further columns */
    CONTENT_TEXT,
    CONTENT_EMPTY,  /* as far as the start of the file shows */
    CONTENT_OPAQUE, /* such as complex numbers or lists */
};

struct column {
    char *name;             /* NULL if the file has no names */
    char *unit;             /* as the file states it, or NULL */
    struct meaning meaning; /* of its name; or if that gives no role, of its cells */
    enum content content;
    enum role role_of_cells; /* as 52.52N or a WKT point shows */
    enum role hemispheres;   /* whose letters, as N and S, are all that it holds; or NO_ROLE */
    bool fits_float32;       /* floats, which float32 holds */
    bool is_integral;        /* integers, as far as the start of the file shows */
    bool has_positions; /* text such as -02:27:30 or 1.5, 2.5, which a guess must not pass over */
    bool has_undecoded_name;
    bool is_excluded; /* of any guess */

    /* One of a vector's components, which follow the columns of the file. */
    bool is_component;
    uint32_t cell; /* the column that holds the vector */
    uint32_t component, components;
};

/* Columns, in order. */
struct column_list {
    uint32_t *columns;
    uint32_t count;
};

struct table {
    knnd_dtype type;
    struct column_list coords; /* the coordinates */
    bool guessed;              /* nobody chose those */
    struct column_list
        empty; /* columns that would be among them, but have no value near the start */
    struct column_list kept;
    uint32_t label_column, radius_column; /* or NO_COLUMN */
    uint64_t rows;                        /* or UNKNOWN */
    uint64_t rows_read;
    uint64_t rows_withheld;
    const char *if_missing; /* as its purpose has it */

    /* That the coordinates are read in, or each one's joined by commas, or empty. */
    char unit[MAX_UNIT_LENGTH + 1];
    struct conversion *conversions; /* [dimension] */
    double radius_scale;
    bool is_scaled; /* some conversion is more than a copy */
    bool is_sphere;
    /* Where no name tells a sphere's longitude from its latitude, the values have to. */
    struct {
        bool is_unknown;
        bool matters; /* some row has two values that differ */
    } order;

    /* The file as a whole. */
    struct input input;
    const struct format *format;
    void *reader; /* the format's own */
    struct column *columns;
    uint32_t width;
    uint32_t first_axis; /* of XYZ, whose axes need no names; or NO_COLUMN */
    bool is_text;
    bool is_point_cloud; /* its format is one of points in x, y and z */
    bool can_withhold;   /* its format can mark rows as deleted */
    bool allows_rounding;
    const char *given_units; /* by the hints */
};

/* Where rows are read to. `labels` and `radii` are NULL unless the table has such a column. A row
 * that is no point may lack either, and gets 0. */
struct table_rows {
    void *points;
    int64_t *labels;
    double *radii;
    struct passthrough *kept; /* or NULL */
    struct text_rows *texts;  /* in place of the points, if the table's type is textual */
};

/* "-" is standard input. It borrows the strings of the hints. Returns NULL if it fails. */
struct table *table_open(const char *path, const struct table_options *options);

/* Whether that is the extension of a format that can be read. */
bool format_is_extension(const char *extension);

/* NULL is ignored. */
void table_close(struct table *table);

/* Sets `rows` to less than `capacity` only at the end. */
bool table_read(struct table *table, const struct table_rows *to, size_t capacity, size_t *rows);

/* Reads up to `most` points into memory to free(). Returns NULL if it fails. */
void *table_read_all(struct table *table, size_t most, size_t *rows);

static inline size_t table_row_size(const struct table *table)
{
    return table->coords.count * real_size(table->type);
}

/* Whether all of that row's coordinates are finite. */
bool table_is_point(const struct table *table, const struct table_rows *rows, size_t row);

/* NULL if the file has no names. */
static inline const char *table_name(const struct table *table, uint32_t dimension)
{
    return table->columns[table->coords.columns[dimension]].name;
}

/* Whether it may read rows as NaN that its file marks as deleted, which the server must skip. */
static inline bool table_withholds(const struct table *table)
{
    return table->can_withhold && dtype_is_real(table->type);
}

/* Tells the user how many those were, if any. */
void table_report_withheld(const struct table *table);

/* How much has been read, from 0 to 1, or NaN. */
double table_progress(const struct table *table);

/* Which of a table's columns are the coordinates, where nobody has said. */

/* What they are for. Zeroed is anything. */
struct coordinate_spec {
    const char *if_missing; /* advice with which to refuse one that is not finite, or NULL */
    knnd_dtype type;        /* 0 for the one that suits them */
    knnd_metric metric;
    bool is_default_metric; /* it is only the default, so angles are refused */

    /* Of an index that they are to fit, if there is one. */
    uint32_t dimensions;
    const char *const *names;  /* of its columns, or NULL */
    const char *unit;          /* of those, or NULL */
    const char *distance_unit; /* on a sphere, or NULL for degrees */
};

/* Keeps a column out of coordinates that are to be guessed. One beyond the width is ignored. */
void coordinates_exclude(struct table *table, uint32_t column);

/* Comes after that, and before any read. Tells the user which were taken, where the file left any
 * choice. They may still be too many or too few. */
bool coordinates_resolve(struct table *table, const struct coordinate_spec *spec);

#endif
