#include "client/cli/table/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "client/cli/table/columns.h"
#include "client/cli/table/encoding.h"
#include "client/cli/table/format.h"
#include "client/cli/table/recognise.h"
#include "proto/text.h"

#define LONGEST_NAME 255

struct column *table_add_column(struct table *table)
{
    if (table->width == MAX_WIDTH) {
        say("%s: it has more than %u columns; each point must be a row", table->input.name,
            MAX_WIDTH);
        return NULL;
    }
    table->columns = grow_array(table->columns, table->width, sizeof *table->columns);
    table->columns[table->width] = (struct column){0};
    return &table->columns[table->width++];
}

char *table_make_name(const char *word)
{
    struct buffer name = {0};
    encoding_add_narrow(&name, word, strlen(word));
    name.bytes[MIN(name.size, LONGEST_NAME)] = '\0';
    text_make_plain(name.bytes);
    return name.bytes;
}

uint8_t table_find_axes(struct table *table)
{
    const uint32_t found[AXES] = {columns_find_name(table, "x"), columns_find_name(table, "y"),
                                  columns_find_name(table, "z")};
    uint8_t count = 0;
    for (; count < AXES && found[count] < table->width && found[1] < table->width; count++)
        table->columns[found[count]].axis = count + 1;
    return count;
}

bool table_refuse(const struct table *table, struct place place, const char *value, const char *why)
{
    uint32_t column = place.column;
    char line[32] = "", row[32] = "";
    if (place.line > 0)
        snprintf(line, sizeof line, ", line %" PRIu64, place.line);
    if (place.row != UNKNOWN)
        snprintf(row, sizeof row, ", row %" PRIu64, place.row);
    const char *name = table->columns[column].name;
    bool named = name != NULL && *name != '\0';
    return COMPLAIN("%s%s%s, column %u%s%s: '%.40s' %s", table->input.name, line, row, column,
                    named ? ", " : "", named ? name : "", value, why);
}

bool table_refuse_missing(const struct table *table, struct place place, const char *value)
{
    char why[128];
    snprintf(why, sizeof why, "is missing, or no finite coordinate; %s", table->if_missing);
    return table_refuse(table, place, value, why);
}

struct table *table_open(const char *path, const struct table_options *options)
{
    struct table *table = allocate(1, sizeof *table);
    table->rows = UNKNOWN;
    table->label_column = table->radius_column = NO_COLUMN;
    if (input_open(&table->input, path))
        table->format = options->as_lines ? recognise_lines(&table->input)
                                          : recognise(&table->input, options->hints.format);
    bool ok = table->format != NULL && table->format->open(table, &options->hints);
    if (ok && options->as_lines)
        columns_add(&table->taken, 0);
    else if (ok && table->width > 0)
        ok = columns_choose(table, options);
    else if (ok && !options->may_be_blank)
        ok = COMPLAIN("%s: it is empty, without even a header", table->input.name);
    if (!ok) {
        table_close(table);
        return NULL;
    }
    return table;
}

void table_close(struct table *table)
{
    if (table == NULL)
        return;
    if (table->format != NULL)
        table->format->close(table);
    for (uint32_t column = 0; column < table->width; column++) {
        free(table->columns[column].name);
        free(table->columns[column].unit);
    }
    free(table->columns);
    free(table->taken.columns);
    free(table->kept.columns);
    input_close(&table->input);
    free(table);
}

bool table_is_point(const struct table *table, const struct table_rows *rows, size_t row)
{
    bool finite = true;
    for (uint32_t j = 0; finite && dtype_is_real(table->type) && j < table->taken.count; j++)
        finite = isfinite(real_get(table->type, rows->points, row * table->taken.count + j));
    return finite;
}

bool table_read(struct table *table, const struct table_rows *to, size_t capacity, size_t *rows)
{
    *rows = 0;
    if (to->kept != NULL)
        kept_empty(to->kept);
    if (to->texts != NULL)
        texts_empty(to->texts);
    bool ok = table->width == 0 || table->format->read(table, to, capacity, rows);
    for (size_t row = 0; ok && to->radii != NULL && row < *rows; row++) {
        if (isnan(to->radii[row]) && !table_is_point(table, to, row))
            to->radii[row] = 0;
    }
    table->rows_read += *rows;
    return ok;
}

void *table_read_all(struct table *table, size_t most, size_t *rows)
{
    size_t row_size = table_row_size(table), capacity = 0;
    char *values = allocate(1, 1);
    /* By steps, because a pipe's header may claim any number of rows. */
    for (*rows = 0; *rows == capacity && capacity < most;) {
        size_t got;
        capacity = MIN(2 * capacity + 256, most);
        values = must(reallocarray(values, capacity, row_size));
        const struct table_rows to = {.points = values + *rows * row_size};
        if (!table_read(table, &to, capacity - *rows, &got)) {
            free(values);
            return NULL;
        }
        *rows += got;
    }
    return values;
}

double table_progress(const struct table *table)
{
    if (table->rows != UNKNOWN)
        return (double)table->rows_read / (double)MAX(table->rows, 1);
    return input_progress(&table->input);
}
