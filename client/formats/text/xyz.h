/* The XYZ of chemists: a count, a remark, and for each atom its type and then its position. */
#ifndef CLIENT_FORMATS_TEXT_XYZ_H
#define CLIENT_FORMATS_TEXT_XYZ_H

#include "client/formats/text/layout.h"

/* The column where the position starts, or NO_COLUMN if the table is not of atoms. Takes nothing
 * from the table's input. */
uint32_t xyz_find_position(const struct table *table, const struct dialect *dialect,
                           const struct hints *hints, const struct layout *layout);

#endif
