/* Longitude and latitude, by the many names that they go by. `names` are the two of an index that
 * the table is to be matched against, or NULL. */
#ifndef CLIENT_CLI_TABLE_SKY_H
#define CLIENT_CLI_TABLE_SKY_H

#include "client/cli/table/table.h"

/* Whether it is one of those names, which include x and y. */
bool sky_is_coordinate(const char *name);

/* Narrows the columns taken to those two, in that order, if their names tell. Returns whether. */
bool sky_take(struct table *table, const char *const *names);

/* Refuses a guess that is not two angles in degrees of the index's frame. Of the same in columns
 * that the user chose, it only warns. */
bool sky_check(const struct table *table, const char *const *names);

#endif
