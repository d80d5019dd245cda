/* The units in the header of astropy's ECSV, which is YAML in comments. */
#ifndef CLIENT_FORMATS_TEXT_ECSV_H
#define CLIENT_FORMATS_TEXT_ECSV_H

#include "client/formats/table.h"

/* Gives the columns theirs, if the table's input starts as ECSV does. Takes nothing from it.
 * Failures are reported. */
bool ecsv_find_units(struct table *table);

#endif
