/* The position among a table's columns: x, y and z, a vector, or a longitude and a latitude.
 * docs/columns.md has the rule, which Python's package follows too. */
#ifndef CLIENT_CLI_TABLE_POSITION_H
#define CLIENT_CLI_TABLE_POSITION_H

#include "client/cli/table/coordinates.h"

/* The columns with one role that have the best names. */
struct best {
    uint32_t column, rival; /* or NO_COLUMN */
};

/* Among the columns that are not left out. The frame counts only for angles. */
struct best position_find_role(const struct table *table, enum role role, enum sky_frame frame,
                               bool is_sphere);

/* Whether names, or cells, say that a longitude and a latitude are among those columns. */
bool position_has_angles(const struct table *table, const struct selection *among);

/* Only if that leaves just so many, because coordinates can be kept too. */
void position_leave_out_kept(struct table *table, uint32_t dimensions);

/* Replaces the columns taken, which are all the numbers, by the position; or if there is none, by
 * those that are no identifiers. A sphere prefers that frame. Failures are reported. */
bool position_take(struct table *table, const struct purpose *purpose, enum sky_frame frame);

#endif
