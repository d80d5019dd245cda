/* Which of a table's columns are the coordinates, where nobody has said. */
#ifndef CLIENT_FORMATS_COORDINATES_H
#define CLIENT_FORMATS_COORDINATES_H

#include "client/formats/table.h"

/* What they are for. Zeroed is anything. */
struct purpose {
    const char *if_missing; /* advice with which to refuse one that is not finite, or NULL */
    knnd_dtype type;        /* 0 for the one that suits them */
    knnd_metric metric;
    bool is_metric_unsaid; /* it is only the default, so angles are refused */

    /* Of an index that they are to fit, if there is one. */
    uint32_t dimensions;
    const char *const *names;  /* of its columns, or NULL */
    const char *unit;          /* of those, or NULL */
    const char *distance_unit; /* on a sphere, or NULL for degrees */
};

/* Keeps a column out of coordinates that are to be guessed. One beyond the width is ignored. */
void coordinates_leave_out(struct table *table, uint32_t column);

/* Comes after that, and before any read. Tells the user which were taken, where the file left any
 * choice. They may still be too many or too few. */
bool coordinates_settle(struct table *table, const struct purpose *purpose);

#endif
