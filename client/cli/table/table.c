#include "client/cli/table/table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/cli/console.h"
#include "client/cli/table/columns.h"
#include "client/cli/table/format.h"

/* How files begin, and either their format or what to do instead. Anything else is text. */
static const struct {
    const char *magic;
    const struct format *format;
    const char *advice;
} signatures[] = {
    {"\x93NUMPY", &npy_format, NULL},
    {"\x1f\x8b", NULL, "it is compressed: pipe it through zcat, and give - as the file"},
    {"PK\x03\x04", NULL, "it is a zip archive, such as .npz or .xlsx: save it as .npy or CSV"},
    {"LASF", NULL, "it is LAS or LAZ: save its coordinates as .npy or CSV"},
    {"ply\n", NULL, "it is PLY: save its vertices as .npy or CSV"},
    {"ply\r", NULL, "it is PLY: save its vertices as .npy or CSV"},
    {"SIMPLE  =", NULL, "it is FITS: save its columns as .npy or CSV"},
    {"\xff\xfe", NULL, "it is UTF-16: save it as UTF-8"},
    {"\xfe\xff", NULL, "it is UTF-16: save it as UTF-8"},
};

static bool recognise(struct table *table)
{
    const struct input *input = &table->input;
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++) {
        if (input_starts_with(input, signatures[i].magic)) {
            table->format = signatures[i].format;
            return table->format != NULL || COMPLAIN("%s: %s", input->name, signatures[i].advice);
        }
    }
    if (memchr(input->buffer, '\0', input->end) != NULL)
        return COMPLAIN("%s: it is neither a .npy file nor text", input->name);
    table->format = &csv_format;
    return true;
}

struct table *table_open(const char *path, const struct table_options *options)
{
    struct table *table = allocate(1, sizeof *table);
    table->rows = UNKNOWN;
    table->label_column = table->radius_column = NO_COLUMN;
    bool ok =
        input_open(&table->input, path) && recognise(table) && table->format->open(table, options);
    if (ok && table->width > 0)
        ok = columns_choose(table, options);
    else if (ok && !options->may_be_blank)
        ok = COMPLAIN("%s: it is empty, without even a header", table->input.name);
    if (!ok) {
        table_close(table);
        return NULL;
    }
    if (options->type != 0)
        table->type = options->type;
    return table;
}

void table_close(struct table *table)
{
    if (table == NULL)
        return;
    if (table->format != NULL)
        table->format->close(table->reader);
    for (uint32_t column = 0; column < table->width; column++)
        free(table->columns[column].name);
    free(table->columns);
    free(table->taken);
    input_close(&table->input);
    free(table);
}

bool table_is_point(const struct table *table, const struct table_rows *rows, size_t row)
{
    bool finite = true;
    for (uint32_t j = 0; finite && j < table->dimensions; j++)
        finite = isfinite(real_get(table->type, rows->points, row * table->dimensions + j));
    return finite;
}

bool table_read(struct table *table, const struct table_rows *to, size_t capacity, size_t *rows)
{
    *rows = 0;
    bool ok = table->format->read(table, to, capacity, rows);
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
    if (table->input.size != UNKNOWN)
        return MIN((double)table->input.taken / (double)table->input.size, 1);
    return NAN;
}
