/* The position among a table's columns: x, y and z, a vector, or a longitude and a latitude.
 * docs/columns.md has the rule, which Python's package follows too. */
#ifndef CLIENT_FORMATS_POSITION_H
#define CLIENT_FORMATS_POSITION_H

#include "client/formats/table.h"

/* Only if that leaves just so many, because coordinates can be kept too. */
void exclude_kept(struct table *table, uint32_t dimensions);

/* Replaces the columns taken, which are all the numbers, by the position; or if there is none, by
 * those that are no identifiers. Failures are reported. */
bool take_position(struct table *table, const struct coordinate_spec *spec);

#endif
