/* Tables of text. Whatever disagrees with what their first megabyte showed is an error. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"
#include "client/formats/encoding.h"
#include "client/formats/format.h"
#include "client/formats/text/comments.h"
#include "client/formats/text/ecsv.h"
#include "client/formats/text/layout.h"
#include "client/formats/text/reader.h"
#include "client/formats/text/survey.h"
#include "client/formats/text/xyz.h"
#include "client/formats/units.h"

/* ---- Opening ---- */

/* The cell that stands above a column. */
static const char *heading_of(const struct records *records, const struct layout *layout,
                              uint32_t column)
{
    size_t nth = (size_t)column - layout->lacks_first_name;
    return nth < records->count ? records_cell(records, nth) : "";
}

/* It is within the sample, so nothing can fail. */
static void read_header(struct table *table, const struct layout *layout, const struct hints *hints)
{
    struct sample sample;
    struct records *records = &sample.records;
    sample_open(&sample, &table->input, layout->header_delimiter, hints);
    if (records_skip_to(records, layout->header_line) && records_next(records)) {
        for (uint32_t column = 0; column < table->width; column++) {
            const char *name = heading_of(records, layout, column);
            table->columns[column].name = table_make_name(name);
            table->columns[column].has_undecoded_name = !text_is_utf8(name);
        }
    }
    if (layout->units_line > 0 && records_skip_to(records, layout->units_line) &&
        records_next(records)) {
        for (uint32_t column = 0; column < table->width; column++)
            table->columns[column].unit = unit_copy(heading_of(records, layout, column));
    }
    sample_close(&sample);
}

static void classify_unnamed(struct table *table, bool has_rows)
{
    for (uint32_t column = 0; column < table->width; column++) {
        /* pandas and R write the rows' labels in a first column without a name. */
        if (*table->columns[column].name == '\0' && (column == 0 || !has_rows))
            table->columns[column].content = column == 0 ? CONTENT_TEXT : CONTENT_EMPTY;
    }
}

static bool open_csv(struct table *table, const struct hints *hints)
{
    struct input *input = &table->input;
    struct csv *csv = table->reader = allocate(1, sizeof *csv);
    table->is_text = true;
    if (input_starts_with(input, BYTE_ORDER_MARK))
        input_consume(input, strlen(BYTE_ORDER_MARK));

    struct dialect dialect;
    if (!dialect_detect(&dialect, input, hints))
        return false;
    if (dialect.width == 0) {
        table->rows = 0;
        if (input->at_eof && strchr(input_bytes(input), '#') != NULL)
            say("%s: it has only comments; if those are rows, give --no-comments", input->name);
        return input->at_eof ||
               COMPLAIN("%s: found no whole row in its first megabyte", input->name);
    }
    while (table->width < dialect.width) {
        if (table_add_column(table) == NULL)
            return false;
    }
    struct layout layout;
    infer_column_types(table, &dialect, hints, 0);
    if (!layout_detect(&layout, table, &dialect, hints))
        return false;
    bool has_rows = infer_column_types(table, &dialect, hints, layout.first_line) > 0;
    if (!has_rows && input->at_eof && !hints->count_empty_rows)
        table->rows = 0;
    if (layout.header_line > 0) {
        read_header(table, &layout, hints);
        classify_unnamed(table, has_rows);
    }
    table->first_axis = xyz_find_position(table, &dialect, hints, &layout);
    if (!hints->is_free_text && !(ecsv_find_units(table) &&
                                  infer_vector_columns(table, &dialect, hints, layout.first_line)))
        return false;
    *csv = (struct csv){
        .hints = *hints,
        .records = {.input = input, .delimiter = dialect.delimiter, .hints = &csv->hints},
        .dialect = dialect,
        .claimed_rows = layout.claimed_rows,
    };
    return records_skip_to(&csv->records, layout.first_line);
}

static bool open_xyz(struct table *table, const struct hints *hints)
{
    table->is_point_cloud = true;
    if (!open_csv(table, hints))
        return false;
    table->first_axis = table->first_axis != NO_COLUMN ? table->first_axis : 0;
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
    if (records->error != NULL)
        return COMPLAIN("%s, line %" PRIu64 ": %s", table->input.name, records->line,
                        records->error);
    size_t width = ((const struct csv *)table->reader)->dialect.width;
    if (records->count == width)
        return true;
    char why[128];
    snprintf(why, sizeof why, "with --delimiter %s it has %zu %s, but other rows have %zu",
             dialect_name(records->delimiter).text, records->count,
             records->count == 1 ? "cell" : "cells", width);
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
    for (uint32_t j = 0; j < MIN(table->coords.count, AXES); j++) {
        size_t at = row * table->coords.count + j;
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

static void note(struct occurrences *occurrences, const struct records *records)
{
    if (occurrences->count++ == 0)
        occurrences->first_line = records->line;
}

static void report(const struct table *table, const struct occurrences *occurrences,
                   const char *what, const char *option)
{
    if (occurrences->count > 0)
        say("%s: %s (%" PRIu64 ", from line %" PRIu64 "), unless you give %s", table->input.name,
            what, occurrences->count, occurrences->first_line, option);
}

static bool finish_reading(struct table *table, uint64_t rows)
{
    struct csv *csv = table->reader;
    const char *name = table->input.name;
    csv->ended = true;
    report(table, &csv->empty_rows, "rows of empty cells take no id", "--count-empty-rows");
    report(table, &csv->multiline_rows, "quotes join lines into rows", "--no-quotes");
    return csv->claimed_rows == UNKNOWN || csv->claimed_rows == rows ||
           COMPLAIN("%s: it starts with the number %" PRIu64 ", but has %" PRIu64 " rows; if that "
                    "is no count, leave its line out by --ignore-lines",
                    name, csv->claimed_rows, rows);
}

static bool check_comment(const struct table *table, const struct csv *csv)
{
    const struct records *records = &csv->records;
    bool could_be_a_row = csv->hints.is_free_text
                              ? records->count == csv->dialect.width
                              : comment_could_be_row(table, records, &csv->dialect);
    return csv->hints.comments || !could_be_a_row ||
           refuse_line(table, "it could be a comment or a row; --no-comments reads such lines, "
                              "--comments passes over them");
}

/* As a trajectory has, or several scans. */
static bool check_one_frame(const struct table *table, const struct csv *csv, uint64_t rows)
{
    const char *first = records_cell(&csv->records, 0);
    return rows != csv->claimed_rows || csv->records.count > 1 ||
           first[strspn(first, "0123456789")] != '\0' ||
           COMPLAIN("%s, line %" PRIu64 ": it is XYZ with several frames, and the second starts "
                    "here; --ignore-lines %" PRIu64 "-999999999999 takes the first alone",
                    table->input.name, csv->records.line, csv->records.line);
}

/* Makes the current record a row, if it is one. */
static bool take_record(struct table *table, const struct table_rows *to, size_t *rows)
{
    struct csv *csv = table->reader;
    const struct records *records = &csv->records;
    if (records->is_comment)
        return check_comment(table, csv);
    if (records->is_empty && !csv->hints.count_empty_rows) {
        note(&csv->empty_rows, records);
        return true;
    }
    if (records->lines > records->line)
        note(&csv->multiline_rows, records);
    size_t row = (*rows)++;
    return check_one_frame(table, csv, table->rows_read + row) && check_shape(table, records) &&
           convert_record(table, to, row) && (to->texts != NULL || check_total(table, to, row));
}

static bool read_csv(struct table *table, const struct table_rows *to, size_t capacity,
                     size_t *rows)
{
    struct csv *csv = table->reader;
    while (*rows < capacity && !csv->ended) {
        if (!records_next(&csv->records))
            return false;
        if (csv->records.count == 0)
            return finish_reading(table, table->rows_read + *rows);
        if (!take_record(table, to, rows))
            return false;
    }
    return true;
}

static void close_csv(struct table *table)
{
    struct csv *csv = table->reader;
    records_free(&csv->records);
    free(csv->vector.values.bytes);
    free(csv);
}

const struct format csv_format = {open_csv, read_csv, close_csv, NULL};
const struct format xyz_format = {open_xyz, read_csv, close_csv, NULL};
