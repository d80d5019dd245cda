/* A table's columns, as a user names them. */
#ifndef CLIENT_FORMATS_COLUMNS_H
#define CLIENT_FORMATS_COLUMNS_H

#include "client/formats/table.h"

/* Interprets the names, and finds the columns that the options give. Without any for the
 * coordinates, takes all that hold numbers, for coordinates.h to choose from. */
bool columns_choose(struct table *table, const struct table_options *options);

/* In any letter case, if no name is an exact match. Beyond the width unless there is just one. */
uint32_t columns_find_name(const struct table *table, const char *name);

/* The same, or else by number. */
uint32_t columns_find(const struct table *table, const char *word);

/* The same, but says so if there is no such column. */
bool columns_require(const struct table *table, const char *word, uint32_t *column);

/* Cuts the first name off a list, as strsep() does, and trims it. */
char *columns_next_word(char **list);

/* Adds those of a list, joined by commas, in which an array's name stands for all of it. */
bool columns_add_list(const struct table *table, const char *list, struct column_list *chosen);
void columns_add(struct column_list *chosen, uint32_t column);

/* Frees whichever selection is not kept, and returns the condition. */
bool columns_replace_if(bool condition, struct column_list *old, const struct column_list *new);

/* For a table that gives all its numbers: makes any in a column that seemed empty an error. */
void columns_note_empty(struct table *table);

/* [column]: whether it is among them. To free(). */
bool *columns_mark(const struct table *table, const struct column_list *chosen);

/* The column of the file that holds it. */
static inline uint32_t columns_cell_of(const struct table *table, uint32_t column)
{
    return table->columns[column].is_component ? table->columns[column].cell : column;
}

/* For a message: the start of its name, or else its number. */
struct column_title {
    char text[56];
} columns_title(const struct table *table, uint32_t column);

/* Columns for a message, as many as fit. Zeroed is empty. */
struct name_list {
    char text[400];
    size_t length;
};

void name_list_add(struct name_list *list, const struct table *table, uint32_t column);

#endif
