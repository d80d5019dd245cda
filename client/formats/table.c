#include "client/formats/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>
#include <utf8proc.h>

#include "base/text.h"
#include "client/formats/columns.h"
#include "client/formats/format.h"

bool hints_are_given(const struct hints *hints)
{
    return hints->format != NULL || hints->columns != NULL || hints->hdu != NULL ||
           hints->header != HEADER_DETECT || hints->delimiter != '\0' || hints->decimal != '\0' ||
           hints->ignored.count > 0 || hints->no_quotes || hints->no_comments ||
           hints->count_empty_rows || hints->units != NULL || hints->encoding != NULL ||
           hints->comments || hints->allow_rounding;
}

#define MAX_NAME_LENGTH 255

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
    char *name = text_is_utf8(word) ? must(utf8proc_NFC((const utf8proc_uint8_t *)word))
                                    : must(strdup(word));
    name[strnlen(name, MAX_NAME_LENGTH)] = '\0';
    text_make_plain(name);
    return name;
}

bool table_refuse(const struct table *table, struct location at, const char *value, const char *why)
{
    char line[32] = "", row[32] = "";
    if (at.line > 0)
        snprintf(line, sizeof line, ", line %" PRIu64, at.line);
    if (at.row != UNKNOWN)
        snprintf(row, sizeof row, ", row %" PRIu64, at.row);
    const char *name = table->columns[at.column].name;
    bool named = name != NULL && *name != '\0';
    return COMPLAIN("%s%s%s, column %u%s%s: '%.40s' %s", table->input.name, line, row, at.column,
                    named ? ", " : "", named ? name : "", value, why);
}

bool table_refuse_missing(const struct table *table, struct location at, const char *value)
{
    char why[128];
    snprintf(why, sizeof why, "is missing, or no finite coordinate; %s", table->if_missing);
    return table_refuse(table, at, value, why);
}

struct table *table_open(const char *path, const struct table_options *options)
{
    struct table *table = allocate(1, sizeof *table);
    const struct hints *hints = &options->hints;
    table->rows = UNKNOWN;
    table->label_column = table->radius_column = table->first_axis = NO_COLUMN;
    table->given_units = hints->units;
    table->allows_rounding = hints->allow_rounding;
    if (input_open(&table->input, path))
        table->format = format_detect(&table->input, hints, options->as_lines);
    bool ok = table->format != NULL && table->format->open(table, hints);
    if (ok && options->as_lines)
        columns_add(&table->coords, 0);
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
    if (table->format != NULL && table->format->close != NULL)
        table->format->close(table);
    for (uint32_t column = 0; column < table->width; column++) {
        free(table->columns[column].name);
        free(table->columns[column].unit);
    }
    free(table->columns);
    free(table->coords.columns);
    free(table->empty.columns);
    free(table->kept.columns);
    free(table->conversions);
    input_close(&table->input);
    free(table);
}

bool table_is_point(const struct table *table, const struct table_rows *rows, size_t row)
{
    bool finite = true;
    for (uint32_t j = 0; finite && dtype_is_real(table->type) && j < table->coords.count; j++)
        finite = isfinite(real_get(table->type, rows->points, row * table->coords.count + j));
    return finite;
}

/* Refuses a sphere's columns if nothing has shown their order by the last row. A value beyond ±90
 * is a longitude, so one in the first column does. */
static bool check_longitude_first(struct table *table, const void *points, size_t rows,
                                  bool is_last)
{
    for (size_t row = 0; table->order.is_unknown && row < rows; row++) {
        double first = real_get(table->type, points, 2 * row);
        table->order.is_unknown = !(fabs(first) > 90 && fabs(first) <= 360);
        table->order.matters |= islessgreater(first, real_get(table->type, points, 2 * row + 1));
    }
    if (!is_last || !table->order.is_unknown || !table->order.matters)
        return true;
    const struct column_title first = columns_title(table, table->coords.columns[0]);
    const struct column_title second = columns_title(table, table->coords.columns[1]);
    return COMPLAIN("%s: no name or value shows that its longitude comes first; if it does, give "
                    "--columns '%s,%s', and if the latitude does, --columns '%s,%s'",
                    table->input.name, first.text, second.text, second.text, first.text);
}

/* Refuses over 24 hours. Longitudes wrap, so degrees that were taken for hours would go
 * unnoticed. */
static bool check_hours(const struct table *table, const void *points, size_t rows)
{
    bool is_in_hours = table->conversions[0].scale == DEGREES_IN_HOUR;
    for (size_t row = 0; is_in_hours && row < rows; row++) {
        if (fabs(real_get(table->type, points, 2 * row)) > 360)
            return COMPLAIN("%s, row %" PRIu64 ": its longitude " TOO_MANY_HOURS, table->input.name,
                            table->rows_read + row);
    }
    return true;
}

bool table_read(struct table *table, const struct table_rows *to, size_t capacity, size_t *rows)
{
    *rows = 0;
    if (to->kept != NULL)
        text_rows_clear(to->kept);
    if (to->texts != NULL)
        text_rows_clear(to->texts);
    bool ok = table->width == 0 || table->format->read(table, to, capacity, rows);
    if (ok && table->is_sphere)
        ok = check_hours(table, to->points, *rows) &&
             check_longitude_first(table, to->points, *rows, *rows < capacity);
    for (size_t row = 0; ok && to->radii != NULL && row < *rows; row++) {
        bool is_needed = !isnan(to->radii[row]) || table_is_point(table, to, row);
        to->radii[row] = is_needed ? to->radii[row] * table->radius_scale : 0;
    }
    table->rows_read += *rows;
    return ok;
}

void *table_read_all(struct table *table, size_t most, size_t *rows)
{
    size_t row_size = table_row_size(table), capacity = 0;
    char *values = allocate(1, 1);
    /* The array grows by steps, because a pipe's header may claim any number of rows. */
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

void table_report_withheld(const struct table *table)
{
    if (table->rows_withheld > 0)
        say("%s: skipped %" PRIu64 " withheld %s", table->input.name, table->rows_withheld,
            table->rows_withheld == 1 ? "point" : "points");
}

double table_progress(const struct table *table)
{
    if (table->rows != UNKNOWN)
        return (double)table->rows_read / (double)MAX(table->rows, 1);
    return input_progress(&table->input);
}
