/* Tables of text. Whatever disagrees with what their first megabyte showed is an error. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "client/cli/table/format.h"
#include "client/cli/table/label.h"
#include "client/cli/table/text/layout.h"
#include "client/cli/table/text/survey.h"

#define BYTE_ORDER_MARK "\ufeff"

struct csv {
    struct records records;
    struct lines ignored;
    struct notation notation;
    uint64_t claimed_rows;
    uint64_t hollow, first_hollow; /* rows of empty cells: how many so far, and a line */
    double sum;                    /* of the first coordinate */
    bool ended;
};

/* ---- Opening ---- */

static bool take_header(struct table *table, struct records *records, const struct layout *layout)
{
    if (!records_read_line(records, layout->header_line))
        return false;
    for (uint32_t column = 0; column < table->width; column++) {
        size_t nth = (size_t)column - layout->lacks_first_name;
        table->columns[column].name =
            table_make_name(nth < records->count ? records_cell(records, nth) : "");
    }
    return true;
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
    if (input_starts_with(input, BYTE_ORDER_MARK))
        input_take(input, strlen(BYTE_ORDER_MARK));

    const struct dialect dialect = dialect_detect(input, hints);
    if (dialect.width == 0) {
        table->rows = 0;
        return input->drained || COMPLAIN("%s: found no row in its first megabyte", input->name);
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
    if (!has_rows && input->drained)
        table->rows = 0;

    *csv = (struct csv){
        .records = {.input = input, .delimiter = dialect.delimiter, .ignored = &csv->ignored},
        .ignored = hints->ignored,
        .notation = dialect.notation,
        .claimed_rows = layout.claimed_rows,
    };
    if (layout.header_line > 0) {
        if (!take_header(table, &csv->records, &layout))
            return false;
        judge_unnamed(table, has_rows);
    }
    if (table->columns[0].content == CONTENT_TEXT)
        csv->records.labelled_width = table->width;
    return records_skip_to(&csv->records, layout.first_line);
}

/* Its points are x, y and z, or else the first three numbers. Colours and normals may follow. */
static bool open_xyz(struct table *table, const struct hints *hints)
{
    if (!open_csv(table, hints))
        return false;
    uint8_t found = table_find_axes(table) ? AXES : 0;
    for (uint32_t column = 0; found < AXES && column < table->width; column++) {
        if (table->columns[column].content == CONTENT_NUMBERS)
            table->columns[column].axis = ++found;
    }
    return true;
}

/* ---- Cells ---- */

static const char *cell_of(const struct table *table, uint32_t column)
{
    return records_cell(&((const struct csv *)table->reader)->records, column);
}

static bool refuse_cell(const struct table *table, uint32_t column, const char *why)
{
    const struct csv *csv = table->reader;
    const struct place place = {csv->records.line, UNKNOWN, column};
    return table_refuse(table, place, cell_of(table, column), why);
}

static const char *remedy_for(const struct table *table, uint32_t column)
{
    const struct csv *csv = table->reader;
    char plain[LONGEST_NUMBER + 1];
    bool with_point = cell_respell(cell_of(table, column), (struct notation){'.', true}, plain);
    bool with_comma = cell_respell(cell_of(table, column), (struct notation){',', true}, plain);
    if (with_point && with_comma)
        return "could be either of two numbers; give --decimal point or --decimal comma";
    if (with_point != with_comma && csv->notation.is_grouped)
        return "is not a number with that --decimal mark";
    if (with_point != with_comma)
        return with_point ? "is a number only with --decimal point"
                          : "is a number only with --decimal comma";
    if (column == table->radius_column)
        return "is not a radius; write it as in 1234.5";
    return "is not a number; write it as in -1234.5, or leave it out by --columns or "
           "--ignore-lines";
}

static bool read_number(const struct table *table, uint32_t column, double *value)
{
    const struct csv *csv = table->reader;
    enum cell cell = cell_parse(cell_of(table, column), csv->notation, value);
    return (cell != CELL_GARBLED && cell != CELL_TEXT) ||
           refuse_cell(table, column, remedy_for(table, column));
}

static bool read_label(const struct table *table, const struct table_rows *to, size_t row)
{
    const struct csv *csv = table->reader;
    const char *fault =
        label_from_text(cell_of(table, table->label_column), csv->notation, &to->labels[row]);
    return fault == NULL || (fault == label_missing && !table_is_point(table, to, row)) ||
           refuse_cell(table, table->label_column, fault);
}

/* Numbers get a decimal point, as those beside them in the result have. */
static void keep_cells(const struct table *table, struct kept *kept)
{
    const struct csv *csv = table->reader;
    for (uint32_t i = 0; i < table->kept.count; i++) {
        uint32_t column = table->kept.columns[i];
        char plain[LONGEST_NUMBER + 1];
        if (table->columns[column].content != CONTENT_TEXT &&
            cell_respell(cell_of(table, column), csv->notation, plain))
            kept_add_number(kept, plain, strlen(plain));
        else
            kept_add_text(kept, cell_of(table, column));
    }
    kept_end_row(kept);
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
    char why[128], mark[] = {'\'', records->delimiter, '\'', '\0'};
    snprintf(why, sizeof why, "with --delimiter %s it has %zu %s, but other rows have %u",
             records->delimiter == '\t' ? "tab" : mark, records->count,
             records->count == 1 ? "cell" : "cells", table->width);
    return refuse_line(table, why);
}

static bool check_left_out(const struct table *table)
{
    const struct csv *csv = table->reader;
    double value;
    for (uint32_t column = 0; table->takes_all && column < table->width; column++) {
        if (table->columns[column].content == CONTENT_NOTHING && column != table->label_column &&
            column != table->radius_column &&
            cell_parse(cell_of(table, column), csv->notation, &value) == CELL_NUMBER)
            return refuse_cell(
                table, column,
                "is in a column that was left out as empty; choose the columns by --columns");
    }
    return true;
}

/* A place may be called Total, so the sum has to agree. */
static bool check_total(const struct table *table, double value)
{
    struct csv *csv = table->reader;
    double sum = csv->sum;
    csv->sum += isfinite(value) ? value : 0;
    if (!(fabs(value - sum) <= 1e-3 * fabs(sum)) || table->columns[0].content != CONTENT_TEXT)
        return true;
    const char *label = cell_of(table, 0);
    return (strcasestr(label, "total") == NULL && strncasecmp(label, "sum", 3) != 0) || sum == 0 ||
           refuse_line(table, "it is a row of totals");
}

static bool convert(const struct table *table, const struct table_rows *to, size_t row)
{
    const struct csv *csv = table->reader;
    for (uint32_t j = 0; j < table->taken.count; j++) {
        const struct place place = {csv->records.line, table->rows_read + row,
                                    table->taken.columns[j]};
        double value;
        if (!read_number(table, place.column, &value) || (j == 0 && !check_total(table, value)))
            return false;
        if (!isfinite(value) && table->if_missing != NULL)
            return table_refuse_missing(table, place, cell_of(table, place.column));
        real_set(table->type, to->points, row * table->taken.count + j, value);
    }
    if (to->kept != NULL)
        keep_cells(table, to->kept);
    return (to->labels == NULL || read_label(table, to, row)) &&
           (to->radii == NULL || read_number(table, table->radius_column, &to->radii[row])) &&
           check_left_out(table);
}

static bool conclude(const struct table *table, uint64_t rows)
{
    struct csv *csv = table->reader;
    const char *name = table->input.name;
    csv->ended = true;
    if (csv->hollow > 0)
        say("%s: rows of empty cells take no id, and there are %" PRIu64 ", from line %" PRIu64,
            name, csv->hollow, csv->first_hollow);
    if (csv->records.latin_line > 0)
        say("%s: taking what is not UTF-8 as Latin-1, from line %" PRIu64, name,
            csv->records.latin_line);
    return csv->claimed_rows == UNKNOWN || csv->claimed_rows == rows ||
           COMPLAIN("%s: it starts with the number %" PRIu64 ", but has %" PRIu64 " rows; if that "
                    "is no count, leave its line out by --ignore-lines",
                    name, csv->claimed_rows, rows);
}

static bool read_csv(struct table *table, const struct table_rows *to, size_t capacity,
                     size_t *rows)
{
    struct csv *csv = table->reader;
    struct records *records = &csv->records;
    while (*rows < capacity && !csv->ended) {
        if (!records_next(records))
            return false;
        if (records->count == 0)
            return conclude(table, table->rows_read + *rows);
        if (!records->is_hollow) {
            if (!check_shape(table, records) || !convert(table, to, (*rows)++))
                return false;
        } else if (csv->hollow++ == 0) {
            csv->first_hollow = records->line;
        }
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
