/* The columns of queries that have the names of their index's, or synonyms of those. */
#ifndef CLIENT_FORMATS_NAMESAKES_H
#define CLIENT_FORMATS_NAMESAKES_H

#include "client/formats/table.h"

/* Takes them, in the index's order, if there is one for each. Returns whether. */
bool take_by_index_names(struct table *table, const struct coordinate_spec *spec);

/* Of columns that were taken otherwise: refuses y,q for an index of x,y. */
bool check_index_order(const struct table *table, const struct coordinate_spec *spec);

/* That of the index's first two names, if they are angles; or else NO_FRAME. */
enum sky_frame index_frame(const struct coordinate_spec *spec);

#endif
