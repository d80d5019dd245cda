/* The units of a table's coordinates and radii, and the factors that convert them. */
#ifndef CLIENT_FORMATS_UNITS_H
#define CLIENT_FORMATS_UNITS_H

#include "client/formats/table.h"

/* A copy of a unit as a file states it, without brackets; or NULL if it is only a placeholder. To
 * free(). */
char *unit_copy(const char *text);

/* Once the coordinates are chosen, sets how each is read, and the table's unit and radius scale.
 * Failures are reported. */
bool units_resolve(struct table *table, const struct coordinate_spec *spec);

#endif
