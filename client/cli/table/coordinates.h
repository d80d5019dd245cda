/* Which of a table's columns are the coordinates, where nobody has said. */
#ifndef CLIENT_CLI_TABLE_COORDINATES_H
#define CLIENT_CLI_TABLE_COORDINATES_H

#include "client/cli/table/table.h"

/* What they are for. Zeroed is anything. */
struct purpose {
    knnd_dtype type; /* 0 for the one that suits them */
    bool is_sphere;
    uint32_t dimensions;      /* of an index that they are to fit, or 0 */
    const char *const *names; /* of its columns, or NULL */
    const char *if_missing;   /* advice with which to refuse one that is not finite, or NULL */
};

/* Keeps a column out of coordinates that were guessed. One beyond the width is ignored. */
void coordinates_leave_out(struct table *table, uint32_t column);

/* Comes after that, and before any read. Tells the user which were taken, where the file left any
 * choice. They may still be too many or too few. */
bool coordinates_settle(struct table *table, const struct purpose *purpose);

#endif
