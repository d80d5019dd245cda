/* Which of a file's columns are the coordinates, and in what order. */
#ifndef CLIENT_CLI_TABLE_COLUMNS_H
#define CLIENT_CLI_TABLE_COLUMNS_H

#include "client/cli/table/table.h"

/* Sets `taken`, `dimensions`, and the columns of labels and radii. */
bool columns_choose(struct table *table, const struct table_options *options);

/* Keeps a column, given by name or number, out of coordinates that were guessed. Fails if there is
 * no such column. */
bool columns_leave_out(struct table *table, const char *word);

/* The same for a column of another file, which this one need not have. A number proves nothing of
 * that, so it counts only if the caller has other grounds. */
void columns_leave_out_any(struct table *table, const char *word, bool by_number);

/* If the columns taken include all these names, takes only those, in this order. Fails if there is
 * a column for each, but only some have the names, and those are out of place. */
bool columns_align(struct table *table, const char *const *names, uint32_t count);

/* Tells the user which were taken, where the file left any choice. */
void columns_announce(const struct table *table);

#endif
