/* The columns of queries that have the names of their index's, or synonyms of those. */
#ifndef CLIENT_FORMATS_NAMESAKES_H
#define CLIENT_FORMATS_NAMESAKES_H

#include "client/formats/table.h"

/* Takes them, in the index's order, if there is one for each. Returns whether. */
bool namesakes_take(struct table *table, const struct coordinate_spec *spec);

/* Of columns that were taken otherwise: refuses y,q for an index of x,y. */
bool namesakes_check_places(const struct table *table, const struct coordinate_spec *spec);

/* That of the index's first two names, if they are angles; or else FRAMES. */
enum sky_frame namesakes_frame(const struct coordinate_spec *spec);

#endif
