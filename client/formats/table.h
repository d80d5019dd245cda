/* A file of any supported format, read as rows of coordinates with optional labels and radii.
 *
 * Call table_open(), then coordinates_resolve(), then table_read() until the rows end. A function
 * that fails has told the user why. */
#ifndef CLIENT_FORMATS_TABLE_H
#define CLIENT_FORMATS_TABLE_H

#include "client/common/dtype.h"
#include "client/formats/cell.h"
#include "client/formats/input.h"

#define NO_COLUMN UINT32_MAX
#define AXES 3
#define MAX_UNIT_LENGTH 63 /* the longest that an index stores */

/* ---- Options ---- */

enum header {
    HEADER_DETECT,
    HEADER_PRESENT,
    HEADER_ABSENT,
};

/* The delimiter that stands for any run of spaces and tabs. */
#define BLANKS ' '

#define MAX_LINE_RANGES 32

/* Inclusive ranges of lines, numbered from 1. */
struct line_ranges {
    size_t count;
    struct {
        uint64_t first, last;
    } ranges[MAX_LINE_RANGES];
};

/* What the user says about a file, where its content leaves a doubt. Zero means "detect it". */
struct hints {
    const char *format;   /* a file extension */
    const char *columns;  /* the coordinates: names or numbers, joined by commas */
    const char *units;    /* theirs: one for all, or one each joined by commas, or "none" */
    const char *hdu;      /* which table of a FITS file */
    const char *encoding; /* as iconv names it */

    /* For delimited text. */
    struct line_ranges ignored;
    enum header header;
    char delimiter, decimal;
    bool no_quotes, no_comments; /* those marks are ordinary text */
    bool comments;               /* a line that starts with a comment mark is never a row */
    bool count_empty_rows;
    bool is_free_text; /* the cells are wanted as text, so they tell nothing of the layout */

    bool allow_rounding; /* accept integers that float64 does not hold */
};

bool hints_are_given(const struct hints *hints);

/* Whether a format that can be read has that extension. */
bool format_is_extension(const char *extension);

/* Whether a file's name matches an fnmatch() pattern, in any letter case. */
bool name_matches(const char *name, const char *pattern);

/* Columns are given by name or by number. */
struct table_options {
    struct hints hints;
    const char *labels, *radii; /* a column to read beside the coordinates, or NULL */
    const char *kept;           /* columns to pass through as text, joined by commas, or NULL */
    bool may_be_blank;          /* text with neither rows nor a header opens, with no columns */
    bool as_lines;              /* each whole line is a row, of one column */
};

/* What the caller needs of the coordinates. A zeroed struct accepts any. */
struct coordinate_spec {
    const char *if_missing; /* or NULL; refuses a value that is not finite, with this advice */
    knnd_dtype type;        /* or 0, for the type that suits the columns */
    knnd_metric metric;
    bool is_default_metric; /* the user chose no metric, so angles are refused */

    /* The index that they must fit, if there is one. */
    uint32_t dimensions;
    const char *const *names;  /* of its columns, or NULL */
    const char *unit;          /* of its columns, or NULL */
    const char *distance_unit; /* on a sphere, or NULL for degrees */
};

/* ---- Tables ---- */

/* What a column holds, as far as the start of the file shows. Those before CONTENT_TEXT can be
 * coordinates. */
enum content {
    CONTENT_NUMBERS,
    CONTENT_ANGLES,  /* angles that are not plain numbers, or times of day */
    CONTENT_VECTORS, /* a vector in each cell, whose components become further columns */
    CONTENT_TEXT,
    CONTENT_EMPTY,
    CONTENT_OPAQUE, /* unreadable values, such as complex numbers or lists */
};

struct column {
    char *name;             /* NULL if the file has no names */
    char *unit;             /* as the file states it, or NULL */
    struct meaning meaning; /* from its name; or if that gives no role, from its cells */
    enum content content;
    enum axis_role role_of_cells; /* as 52.52N or a WKT point shows */
    enum axis_role hemispheres;   /* LATITUDE if it holds only N and S, LONGITUDE if only E and W */
    bool fits_float32;
    bool is_integral;   /* as far as the start of the file shows */
    bool has_positions; /* text such as -02:27:30 or 1.5, 2.5, which a guess must not pass over */
    bool has_undecoded_name;
    bool is_excluded; /* from guessed coordinates */

    /* A component of a vector is a column too, after those of the file. */
    bool is_component;
    uint32_t cell; /* the column that holds the vector */
    uint32_t component, components;
};

struct column_list {
    uint32_t *columns;
    uint32_t count;
};

struct table {
    /* The columns that are read. */
    knnd_dtype type;
    struct column_list coords;
    bool guessed;             /* the user did not choose the coordinates */
    struct column_list empty; /* left out only for having no value near the start */
    struct column_list kept;
    uint32_t label_column, radius_column; /* or NO_COLUMN */
    const char *if_missing;               /* from the coordinate_spec */

    uint64_t rows; /* or UNKNOWN */
    uint64_t rows_read;
    uint64_t rows_withheld;

    /* The unit that coordinates are converted to, or one each joined by commas, or "". */
    char unit[MAX_UNIT_LENGTH + 1];
    struct unit_conversion *conversions; /* [dimension] */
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
    void *reader; /* the format's own state */
    struct column *columns;
    uint32_t width;
    uint32_t first_axis; /* the x column of XYZ, whose axes need no names; or NO_COLUMN */
    bool is_text;
    bool is_point_cloud; /* the format is meant for x, y and z */
    bool can_withhold;   /* the format can mark rows as deleted, as LAS can */
    bool allows_rounding;
    const char *given_units; /* from the hints */
};

/* The arrays that rows are read into. `labels` and `radii` are NULL unless the table has such a
 * column. A row that is no point may lack either, and gets 0. */
struct table_rows {
    void *points;
    int64_t *labels;
    double *radii;
    struct text_rows *kept;  /* or NULL; the kept cells, as CSV to append to a line */
    struct text_rows *texts; /* in place of the points, if the table's type is textual */
};

/* Opens a path, or "-" for standard input. The table borrows the strings of the hints. Returns NULL
 * on failure. */
struct table *table_open(const char *path, const struct table_options *options);

/* NULL is ignored. */
void table_close(struct table *table);

/* Keeps a column out of coordinates that are yet to be guessed. One beyond the width is ignored. */
void coordinates_exclude(struct table *table, uint32_t column);

/* Fixes the coordinates, their type and their units, and tells the user which columns were guessed.
 * The caller must still check how many there are. */
bool coordinates_resolve(struct table *table, const struct coordinate_spec *spec);

/* Reads the next rows. Sets `rows` to less than `capacity` only at the end. */
bool table_read(struct table *table, const struct table_rows *to, size_t capacity, size_t *rows);

/* Reads up to `most` points into memory that the caller frees. Returns NULL on failure. */
void *table_read_all(struct table *table, size_t most, size_t *rows);

static inline size_t table_row_size(const struct table *table)
{
    return table->coords.count * real_size(table->type);
}

/* Whether all of a row's coordinates are finite. */
bool table_is_point(const struct table *table, const struct table_rows *rows, size_t row);

static inline struct column *table_coordinate(const struct table *table, uint32_t dimension)
{
    return &table->columns[table->coords.columns[dimension]];
}

/* The name of a coordinate's column, or NULL if the file has no names. */
static inline const char *table_name(const struct table *table, uint32_t dimension)
{
    return table_coordinate(table, dimension)->name;
}

/* Whether rows that the file marks as deleted may be read as NaN, for the server to skip. */
static inline bool table_withholds(const struct table *table)
{
    return table->can_withhold && dtype_is_real(table->type);
}

/* Tells the user how many rows were withheld, if any. */
void table_report_withheld(const struct table *table);

/* The fraction of the file that has been read, or NaN. */
double table_progress(const struct table *table);

#endif
