/* The text of one cell: parsing it as a number, a label or an angle, and writing it as CSV. */
#ifndef CLIENT_FORMATS_CELL_H
#define CLIENT_FORMATS_CELL_H

#include "client/formats/buffer.h"
#include "client/formats/vocabulary.h"

#define DIGITS "0123456789"

/* An empty text counts too. */
static inline bool is_all_digits(const char *text)
{
    return text[strspn(text, DIGITS)] == '\0';
}

/* ---- Numbers ---- */

/* What a cell holds, in order of how much that says about its column. */
enum cell {
    CELL_EMPTY,
    CELL_MISSING, /* a marker such as NA, or a number that is not finite */
    CELL_TEXT,
    CELL_MALFORMED, /* meant as a number, but in another notation, or as 5% or (5) */
    CELL_NUMBER,
};

struct notation {
    char decimal;
    bool is_grouped; /* the other mark, a space or an apostrophe may separate thousands */
};

#define PLAIN_NOTATION ((struct notation){'.', false})
#define MAX_NUMBER_LENGTH 511
#define EXACT_INTEGERS 0x1p53 /* float64 holds every integer below this */

/* Sets `value` to the cell's number, or to NaN if it has none. */
enum cell cell_parse(const char *text, struct notation notation, double *value);

static inline enum cell cell_classify(const char *text, struct notation notation)
{
    return cell_parse(text, notation, &(double){0});
}

/* Rewrites a number in C's notation, with the same digits. Returns false if the text is none. */
bool cell_normalise(const char *text, struct notation notation, char plain[MAX_NUMBER_LENGTH + 1]);

/* Whether the text spells out an integer part that its `value`, from cell_parse(), has rounded. */
bool cell_rounds(const char *text, struct notation notation, double value);

/* Whether the text starts with a spreadsheet's error value, such as #N/A. */
bool cell_is_formula_error(const char *text, size_t length);

/* ---- Labels, and values to match ---- */

/* These are 64-bit integers, which no float may have rounded on the way. Each function returns NULL
 * or an error, worded to follow the value. For an absent value it is `label_missing` itself. */
const char *label_from_text(const char *text, struct notation notation, int64_t *label);
const char *label_from_integer(__int128_t value, int64_t *label);
const char *label_from_real(long double value, int mantissa_bits, int64_t *label);
extern const char label_missing[];

/* Rewords one of those errors for a value to match. */
const char *label_error_for_match(const char *error);

/* ---- Angles that are sexagesimal, or have unit marks or a hemisphere ---- */

#define DEGREES_IN_HOUR 15
#define TOO_MANY_HOURS "has more than 24 hours; if those are degrees, give --column-units deg"

/* The unit of an angle's first field. */
enum angle_base {
    BASE_UNKNOWN,
    BASE_DEGREES,
    BASE_HOURS,
};

struct angle {
    double value;         /* in its base */
    enum angle_base base; /* as its marks or its hemisphere show */
    enum axis_role role;  /* as its hemisphere or its hours show */
    bool is_declination;  /* it has a sign and three fields or letters, unlike a time zone */
    bool is_marked;       /* it is more than a plain number */
    bool is_distinct;     /* unlike 12E, 3d or 5 12, it can only be an angle or a time */
};

/* Returns whether the whole text has an angle's form. The value is NaN if it has over 60 minutes or
 * seconds, or both a minus sign and a hemisphere. */
bool angle_parse(const char *text, struct angle *angle);

/* How to bring a coordinate to its table's unit. */
struct unit_conversion {
    double scale;         /* for a plain number */
    enum axis_role role;  /* LONGITUDE or LATITUDE if it may be written as an angle, else NO_ROLE */
    enum angle_base base; /* for an angle that does not show its own */
    double degree;        /* one degree, in the table's unit */
};

/* Parses and converts an angle. Returns NULL or an error, worded to follow the text. If the text is
 * no angle, or the coordinate takes none, the error is `not_an_angle` itself. */
const char *angle_read(const char *text, const struct unit_conversion *conversion, double *value);
extern const char not_an_angle[];

/* ---- Writing: each appends a comma and a cell to a line of CSV ---- */

void cell_write_number(struct buffer *line, const char *text);

/* Quotes the text if need be, and escapes it so that no spreadsheet runs it. */
void cell_write_text(struct buffer *line, const char *text);

#endif
