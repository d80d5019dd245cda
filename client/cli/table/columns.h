/* A table's columns, as a user names them. */
#ifndef CLIENT_CLI_TABLE_COLUMNS_H
#define CLIENT_CLI_TABLE_COLUMNS_H

#include "client/cli/table/table.h"

/* Finds those that the options name. Without any for the coordinates, takes all that hold numbers,
 * for coordinates.h to narrow down. */
bool columns_choose(struct table *table, const struct table_options *options);

/* In any letter case, if no name is an exact match. Beyond the width unless there is just one. */
uint32_t columns_find_name(const struct table *table, const char *name);

/* The same, or else by number. */
uint32_t columns_find(const struct table *table, const char *word);

/* The same, but says so if there is no such column. */
bool columns_demand(const struct table *table, const char *word, uint32_t *column);

/* Adds those of a list, joined by commas, in which an array's name stands for all of it. */
bool columns_take(const struct table *table, const char *list, struct selection *selection);
void columns_add(struct selection *selection, uint32_t column);

/* Columns for a message, as many as fit. Zeroed is empty. */
struct listing {
    char text[400];
    size_t length;
};

void columns_list(struct listing *list, const struct table *table, uint32_t column);

#endif
