/* A table's columns: finding them by name or number, naming them in messages, and the steps that
 * choose the coordinates among them. */
#ifndef CLIENT_FORMATS_COLUMNS_H
#define CLIENT_FORMATS_COLUMNS_H

#include "client/formats/table.h"

/* ---- Finding columns ---- */

/* Finds a column by its exact name, or else in any letter case. The result is beyond the width
 * unless exactly one matches. */
uint32_t columns_find_name(const struct table *table, const char *name);

/* Finds a column as columns_find_name() does, or else by its number. */
uint32_t columns_find(const struct table *table, const char *word);

/* Finds a column as columns_find() does, or tells the user that there is none. */
bool columns_require(const struct table *table, const char *word, uint32_t *column);

/* The column of the file that holds this one, which differs for a vector's component. */
static inline uint32_t columns_cell_of(const struct table *table, uint32_t column)
{
    return table->columns[column].is_component ? table->columns[column].cell : column;
}

/* ---- Lists of columns ---- */

void columns_add(struct column_list *chosen, uint32_t column);

/* Adds the columns that a comma-separated list names. An array's name stands for all its values. */
bool columns_add_list(const struct table *table, const char *list, struct column_list *chosen);

/* Cuts the first word off such a list, as strsep() does, and trims it. */
char *columns_next_word(char **list);

/* ---- Columns in messages ---- */

/* Returns the start of a column's name, or else its number. */
struct column_title {
    char text[56];
} columns_title(const struct table *table, uint32_t column);

/* As many titles as fit, joined by commas. A zeroed list is empty. */
struct name_list {
    char text[400];
    size_t length;
};

void name_list_add(struct name_list *list, const struct table *table, uint32_t column);

/* ---- The steps of table_open() and coordinates_resolve() ---- */

/* Interprets the names, and finds the columns that the options give. If they give no coordinates,
 * takes every column of numbers, for coordinates_guess() to narrow down. */
bool columns_choose(struct table *table, const struct table_options *options);

/* Lists the columns that seem empty, so that a number found in one later is an error. It is for a
 * table whose coordinates are all its numbers. */
void columns_note_empty(struct table *table);

/* Returns a flag for each of the table's columns, set for those chosen. The caller frees it. */
bool *columns_mark(const struct table *table, const struct column_list *chosen);

/* Chooses the coordinates by the rule of docs/columns.md. */
bool coordinates_guess(struct table *table, const struct coordinate_spec *spec);

/* Refuses a longitude and a latitude of one frame among those columns, if the user chose no metric.
 */
bool coordinates_check_metric(const struct table *table, const struct coordinate_spec *spec,
                              const struct column_list *among);

/* The frame of the index's first two columns, or NO_FRAME unless both are named as angles. */
enum sky_frame index_frame(const struct coordinate_spec *spec);

/* Sets the table's unit, the conversion of each coordinate and the scale of the radii. */
bool units_resolve(struct table *table, const struct coordinate_spec *spec);

#endif
