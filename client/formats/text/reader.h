/* The state of a table of text, which csv.c shares with convert.c. */
#ifndef CLIENT_FORMATS_TEXT_READER_H
#define CLIENT_FORMATS_TEXT_READER_H

#include "client/formats/table.h"
#include "client/formats/text/dialect.h"
#include "client/formats/text/vector.h"

/* How often something was met, and where first. */
struct occurrences {
    uint64_t count, first_line;
};

struct csv {
    struct hints hints; /* whose strings are not to be used */
    struct records records;
    struct dialect dialect;
    struct vector_cell vector; /* the one whose components are being read */
    uint64_t claimed_rows;
    struct occurrences empty_rows, multiline_rows;
    double sums[AXES]; /* of the first coordinates */
    bool ended;
};

/* Makes the current record, which has the table's width, that row of `to`. */
bool convert_record(const struct table *table, const struct table_rows *to, size_t row);

#endif
