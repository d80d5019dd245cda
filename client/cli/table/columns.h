/* Which of a file's columns are the coordinates, and in what order. */
#ifndef CLIENT_CLI_TABLE_COLUMNS_H
#define CLIENT_CLI_TABLE_COLUMNS_H

#include "client/cli/table/table.h"

/* Sets `taken` and `dimensions` from a list, as in table_options. */
bool columns_choose(struct table *table, const char *list);

/* If the columns taken have these names, one for each, in another order, puts them in this one.
 * Fails if only some do, and those are out of place. */
bool columns_align(struct table *table, const char *const *names);

/* Tells the user which were taken, where the file left any choice. */
void columns_announce(const struct table *table);

#endif
