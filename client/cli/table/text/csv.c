/* Tables of text. Whatever disagrees with what their first megabyte showed is an error. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "client/cli/table/encoding.h"
#include "client/cli/table/format.h"
#include "client/cli/table/text/comments.h"
#include "client/cli/table/text/layout.h"
#include "client/cli/table/text/reader.h"
#include "client/cli/table/text/survey.h"

/* ---- Opening ---- */

/* The cell that stands above a column, to free(). */
static char *copy_heading(const struct records *records, const struct layout *layout,
                          uint32_t column)
{
    size_t nth = (size_t)column - layout->lacks_first_name;
    return table_make_name(nth < records->count ? records_cell(records, nth) : "");
}

/* It is within the sample, so nothing can fail. */
static void read_header(struct table *table, const struct layout *layout, const struct hints *hints)
{
    struct sample sample;
    struct records *records = &sample.records;
    sample_open(&sample, &table->input, layout->header_delimiter, hints);
    if (records_skip_to(records, layout->header_line) && records_next(records)) {
        for (uint32_t column = 0; column < table->width; column++)
            table->columns[column].name = copy_heading(records, layout, column);
    }
    if (layout->units_line > 0 && records_skip_to(records, layout->units_line) &&
        records_next(records)) {
        for (uint32_t column = 0; column < table->width; column++)
            table->columns[column].unit = copy_heading(records, layout, column);
    }
    sample_close(&sample);
}

static void judge_unnamed(struct table *table, bool has_rows)
{
    for (uint32_t column = 0; column < table->width; column++) {
        /* pandas and R write the rows' labels in a first column without a name. */
        if (*table->columns[column].name == '\0' && (column == 0 || !has_rows))
            table->columns[column].content = column == 0 ? CONTENT_TEXT : CONTENT_NOTHING;
    }
}

static bool open_csv(struct table *table, const struct hints *hints)
{
    struct input *input = &table->input;
    struct csv *csv = table->reader = allocate(1, sizeof *csv);
    table->is_text = true;
    if (input_starts_with(input, BYTE_ORDER_MARK))
        input_take(input, strlen(BYTE_ORDER_MARK));

    struct dialect dialect;
    if (!dialect_detect(&dialect, input, hints))
        return false;
    if (dialect.width == 0) {
        table->rows = 0;
        if (input->drained && strchr(input_bytes(input), '#') != NULL)
            say("%s: it has only comments; if those are rows, give --no-comments", input->name);
        return input->drained ||
               COMPLAIN("%s: found no whole row in its first megabyte", input->name);
    }
    while (table->width < dialect.width) {
        if (table_add_column(table) == NULL)
            return false;
    }
    struct layout layout;
    survey_columns(table, &dialect, hints, 0);
    if (!layout_detect(&layout, table, &dialect, hints))
        return false;
    bool has_rows = survey_columns(table, &dialect, hints, layout.first_line) > 0;
    if (!has_rows && input->drained && !hints->count_empty_rows)
        table->rows = 0;
    if (layout.header_line > 0) {
        read_header(table, &layout, hints);
        judge_unnamed(table, has_rows);
    }
    *csv = (struct csv){
        .hints = *hints,
        .records = {.input = input, .delimiter = dialect.delimiter, .hints = &csv->hints},
        .notation = dialect.notation,
        .claimed_rows = layout.claimed_rows,
    };
    return records_skip_to(&csv->records, layout.first_line);
}

/* Its axes are those called x, y and z, and then the first other numbers. Colours and normals may
 * follow. */
static bool open_xyz(struct table *table, const struct hints *hints)
{
    if (!open_csv(table, hints))
        return false;
    uint8_t found = table_find_axes(table);
    for (uint32_t column = 0; found < AXES && column < table->width; column++) {
        if (table->columns[column].content == CONTENT_NUMBERS && table->columns[column].axis == 0)
            table->columns[column].axis = ++found;
    }
    return true;
}

/* ---- Rows ---- */

static bool refuse_line(const struct table *table, const char *why)
{
    uint64_t line = ((const struct csv *)table->reader)->records.line;
    return COMPLAIN("%s, line %" PRIu64 ": %s; --ignore-lines %" PRIu64 " leaves it out",
                    table->input.name, line, why, line);
}

static bool check_shape(const struct table *table, const struct records *records)
{
    if (records->fault != NULL)
        return COMPLAIN("%s, line %" PRIu64 ": %s", table->input.name, records->line,
                        records->fault);
    if (records->count == table->width)
        return true;
    char why[128];
    snprintf(why, sizeof why, "with --delimiter %s it has %zu %s, but other rows have %u",
             dialect_name(records->delimiter).text, records->count,
             records->count == 1 ? "cell" : "cells", table->width);
    return refuse_line(table, why);
}

static bool has_word(const char *text, const char *word)
{
    const char *found = strcasestr(text, word);
    return found != NULL && (found == text || found[-1] == ' ') &&
           !isalpha((unsigned char)found[strlen(word)]);
}

/* A place may be called Total, so the sums have to agree. */
static bool check_total(struct table *table, const struct table_rows *to, size_t row)
{
    static const char *const words[] = {"total", "totals", "sum", "summe"};
    struct csv *csv = table->reader;
    bool agrees = table->rows_read + row >= 2;
    for (uint32_t j = 0; j < MIN(table->taken.count, AXES); j++) {
        size_t at = row * table->taken.count + j;
        double value = table->type == KNND_I64 ? (double)((const int64_t *)to->points)[at]
                                               : real_get(table->type, to->points, at);
        agrees &= fabs(value - csv->sums[j]) <= 1e-3 * fabs(csv->sums[j]);
        csv->sums[j] += isfinite(value) ? value : 0;
    }
    for (size_t i = 0; agrees && i < sizeof words / sizeof *words; i++) {
        if (has_word(records_cell(&csv->records, 0), words[i]))
            return refuse_line(table, "it is a row of totals");
    }
    return true;
}

static void note(struct sightings *sightings, const struct records *records)
{
    if (sightings->count++ == 0)
        sightings->first_line = records->line;
}

static void report(const struct table *table, const struct sightings *sightings, const char *what,
                   const char *option)
{
    if (sightings->count > 0)
        say("%s: %s (%" PRIu64 ", from line %" PRIu64 "), unless you give %s", table->input.name,
            what, sightings->count, sightings->first_line, option);
}

static bool conclude(struct table *table, uint64_t rows)
{
    struct csv *csv = table->reader;
    const char *name = table->input.name;
    csv->ended = true;
    report(table, &csv->hollow, "rows of empty cells take no id", "--count-empty-rows");
    report(table, &csv->spanning, "quotes join lines into rows", "--no-quotes");
    if (csv->records.latin_line > 0)
        say("%s: taking what is not UTF-8 as Latin-1, from line %" PRIu64, name,
            csv->records.latin_line);
    return csv->claimed_rows == UNKNOWN || csv->claimed_rows == rows ||
           COMPLAIN("%s: it starts with the number %" PRIu64 ", but has %" PRIu64 " rows; if that "
                    "is no count, leave its line out by --ignore-lines",
                    name, csv->claimed_rows, rows);
}

/* Makes the current record a row, if it is one. */
static bool take_record(struct table *table, const struct table_rows *to, size_t *rows)
{
    struct csv *csv = table->reader;
    const struct records *records = &csv->records;
    if (records->is_comment)
        return !(csv->hints.has_prose ? records->count == table->width
                                      : comments_could_be_a_row(table, records, csv->notation)) ||
               refuse_line(table, "it could be a comment or a row; --no-comments reads it");
    if (records->is_hollow && !csv->hints.count_empty_rows) {
        note(&csv->hollow, records);
        return true;
    }
    if (records->lines > records->line)
        note(&csv->spanning, records);
    size_t row = (*rows)++;
    return check_shape(table, records) && csv_convert(table, to, row) &&
           (to->texts != NULL || check_total(table, to, row));
}

static bool read_csv(struct table *table, const struct table_rows *to, size_t capacity,
                     size_t *rows)
{
    struct csv *csv = table->reader;
    while (*rows < capacity && !csv->ended) {
        if (!records_next(&csv->records))
            return false;
        if (csv->records.count == 0)
            return conclude(table, table->rows_read + *rows);
        if (!take_record(table, to, rows))
            return false;
    }
    return true;
}

static void close_csv(struct table *table)
{
    struct csv *csv = table->reader;
    records_clear(&csv->records);
    free(csv);
}

const struct format csv_format = {open_csv, read_csv, close_csv, NULL};
const struct format xyz_format = {open_xyz, read_csv, close_csv, NULL};
