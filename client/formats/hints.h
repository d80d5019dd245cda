/* What a user says about a file, to settle what its content leaves open. Zeroed says nothing. */
#ifndef CLIENT_FORMATS_HINTS_H
#define CLIENT_FORMATS_HINTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum header {
    HEADER_DETECT,
    HEADER_PRESENT,
    HEADER_ABSENT,
};

/* As a delimiter: any run of spaces and tabs. */
#define BLANKS ' '

#define MAX_LINE_RANGES 32

/* Numbered from 1. Each span includes its last. */
struct line_ranges {
    size_t count;
    struct {
        uint64_t first, last;
    } ranges[MAX_LINE_RANGES];
};

struct hints {
    const char *format;   /* as a file's extension */
    const char *columns;  /* the coordinates: names or numbers, joined by commas */
    const char *units;    /* of those: one for all or one each, joined by commas; or "none" */
    const char *hdu;      /* of FITS */
    const char *encoding; /* as iconv names it */

    /* Of text. */
    struct line_ranges ignored;
    enum header header;
    char delimiter, decimal;
    bool no_quotes, no_comments; /* their marks are ordinary text */
    bool comments;               /* a line that starts with the mark is never a row */
    bool count_empty_rows;
    bool is_free_text; /* its cells are wanted as text, so they tell nothing of its layout */

    bool allow_rounding; /* of integers that float64 does not hold */
};

/* Fills in whatever the first leave unsaid. */
void hints_inherit(struct hints *hints, const struct hints *from);

bool hints_are_given(const struct hints *hints);

#endif
