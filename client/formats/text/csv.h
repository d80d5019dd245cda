/* The steps that work out how to read delimited text, in the order in which csv.c calls them:
 * its dialect, the types of its columns, its layout, and what XYZ and ECSV add.
 *
 * Each looks only at the first megabyte, and consumes nothing of the input. A function that fails
 * has told the user why. */
#ifndef CLIENT_FORMATS_TEXT_CSV_H
#define CLIENT_FORMATS_TEXT_CSV_H

#include "client/formats/format.h"
#include "client/formats/text/records.h"

/* ---- The dialect ---- */

struct dialect {
    char delimiter;
    size_t width; /* of most rows; 0 if there are none */
    struct notation notation;
    bool has_fractions; /* some number has a decimal mark */
};

/* Fails if the delimiter is in doubt, and warns if the decimal mark is. */
bool dialect_detect(struct dialect *dialect, const struct input *input, const struct hints *hints);

/* Spells a delimiter as --delimiter takes it. */
struct delimiter_name {
    char text[8];
} delimiter_name(char delimiter);

/* ---- The types of columns ---- */

/* Classifies a cell that is no number as angles, vectors or text. */
enum content infer_cell_type(const char *text);

/* Sets each column's content, from the rows at `first_line` and after. Before the layout is known,
 * pass 0 to use the first rows that have a number. Returns how many rows it saw. */
size_t infer_column_types(struct table *table, const struct dialect *dialect,
                          const struct hints *hints, uint64_t first_line);

/* Adds a column for each component of the vectors in cells. The columns must have their names.
 * Fails if that makes too many. */
bool infer_vector_columns(struct table *table, const struct dialect *dialect,
                          const struct hints *hints, uint64_t first_line);

/* ---- The layout ---- */

/* Where the header and the rows are. */
struct layout {
    uint64_t header_line, units_line; /* or 0 */
    char header_delimiter;
    bool lacks_first_name; /* the header is one cell short, as R writes above named rows */
    uint64_t first_line;   /* no row starts before it */
    uint64_t claimed_rows; /* a count on a line above the rows, or UNKNOWN */
};

/* Needs the columns' types. Tells the user of every line that it skips, and fails where skipping
 * could lose a row. */
bool layout_detect(struct layout *layout, const struct table *table, const struct dialect *dialect,
                   const struct hints *hints);

/* ---- XYZ and ECSV ---- */

/* Returns the x column of a chemist's XYZ file, or NO_COLUMN if the file is not one. */
uint32_t xyz_find_position(const struct table *table, const struct dialect *dialect,
                           const struct hints *hints, const struct layout *layout);

/* Sets the columns' units from the header of astropy's ECSV, if the file has one. */
bool ecsv_find_units(struct table *table);

/* ---- Cells that hold a vector: a list such as [1.0, 0.0], or a point in WKT ---- */

/* Zero it before its first use. */
struct vector_cell {
    struct buffer values; /* double[]; there are none if the cell is empty */
    bool is_point;
    bool is_geographic; /* the point is a longitude and a latitude */
    bool is_rounded;    /* cell_rounds() is true of some value */
};

/* Whether the text starts and ends as a vector does. It may be damaged in between. */
bool vector_cell_detect(const char *text);

/* Returns false if the text is no vector. A list needs no brackets. */
bool vector_cell_parse(const char *text, struct vector_cell *vector);

static inline size_t vector_cell_length(const struct vector_cell *vector)
{
    return vector->values.size / sizeof(double);
}

#endif
