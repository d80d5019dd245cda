/* The reader of delimited text: CSV, TSV, XYZ and the like. Opening infers the dialect, layout and
 * types from the first megabyte, and any later row that disagrees with those is an error. */
#include "client/formats/text/csv.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"
#include "client/formats/columns.h"

/* How often something was met, and where first. */
struct occurrences {
    uint64_t count, first_line;
};

struct csv {
    struct hints hints; /* a copy, whose strings may no longer be valid */
    struct text_records records;
    struct dialect dialect;
    struct vector_cell vector; /* the cell whose components are being read */
    uint64_t claimed_rows;
    struct occurrences empty_rows, multiline_rows;
    double sums[AXES]; /* of the first coordinates, to detect a row of totals */
    bool ended;
};

static const struct csv *csv_of(const struct table *table)
{
    return table->reader;
}

/* ---- Labels, radii and kept cells ---- */

static const char *cell_of(const struct table *table, uint32_t column)
{
    return records_cell(&csv_of(table)->records, columns_cell_of(table, column));
}

static bool refuse_cell(const struct table *table, uint32_t column, const char *why)
{
    const struct csv *csv = table->reader;
    const struct location at = {csv->records.line, UNKNOWN, columns_cell_of(table, column)};
    const char *text = cell_of(table, column);
    return table_refuse(table, at, text, text_is_utf8(text) ? why : NOT_UTF8);
}

static bool check_text(const struct table *table, uint32_t column)
{
    return text_is_utf8(cell_of(table, column)) || refuse_cell(table, column, NOT_UTF8);
}

static const char *explain_bad_number(const struct table *table, uint32_t column)
{
    const struct csv *csv = table->reader;
    char plain[MAX_NUMBER_LENGTH + 1];
    bool with_point = cell_normalise(cell_of(table, column), (struct notation){'.', true}, plain);
    bool with_comma = cell_normalise(cell_of(table, column), (struct notation){',', true}, plain);
    if (with_point && with_comma)
        return "could be either of two numbers; give --decimal point or --decimal comma";
    if (with_point != with_comma && csv->dialect.notation.is_grouped)
        return "is not a number with that --decimal mark";
    if (with_point != with_comma)
        return with_point ? "is a number only with --decimal point"
                          : "is a number only with --decimal comma";
    if (column == table->radius_column)
        return "is not a radius; write it as in 1234.5";
    return "is not a number; write it as in -1234.5, or leave it out by --columns or "
           "--ignore-lines";
}

static bool read_radius(const struct table *table, double *value)
{
    const struct csv *csv = table->reader;
    uint32_t column = table->radius_column;
    enum cell cell = cell_parse(cell_of(table, column), csv->dialect.notation, value);
    return (cell != CELL_MALFORMED && cell != CELL_TEXT) ||
           refuse_cell(table, column, explain_bad_number(table, column));
}

static bool read_label(const struct table *table, const struct table_rows *to, size_t row)
{
    const struct csv *csv = table->reader;
    const char *error = label_from_text(cell_of(table, table->label_column), csv->dialect.notation,
                                        &to->labels[row]);
    return error == NULL || (error == label_missing && !table_is_point(table, to, row)) ||
           refuse_cell(table, table->label_column, error);
}

/* Copies the kept cells. Numbers get a decimal point, as the results beside them have. */
static bool pass_cells_through(const struct table *table, struct text_rows *kept)
{
    const struct csv *csv = table->reader;
    for (uint32_t i = 0; i < table->kept.count; i++) {
        uint32_t column = table->kept.columns[i];
        char plain[MAX_NUMBER_LENGTH + 1];
        const char *text = cell_of(table, column);
        bool is_numeric = table->columns[column].content != CONTENT_TEXT;
        double value;
        if (is_numeric && cell_normalise(text, csv->dialect.notation, plain))
            cell_write_number(&kept->text, plain);
        else if (is_numeric && cell_parse(text, csv->dialect.notation, &value) == CELL_MISSING &&
                 isinf(value))
            cell_write_number(&kept->text, text);
        else if (check_text(table, column))
            cell_write_text(&kept->text, text);
        else
            return false;
    }
    text_rows_end(kept);
    return true;
}

static bool check_empty_columns(const struct table *table)
{
    const struct csv *csv = table->reader;
    for (uint32_t i = 0; i < table->empty.count; i++) {
        uint32_t column = table->empty.columns[i];
        if (cell_classify(cell_of(table, column), csv->dialect.notation) == CELL_NUMBER)
            return refuse_cell(
                table, column,
                "is in a column that was left out as empty; choose the columns by --columns");
    }
    return true;
}

/* ---- Coordinates ---- */

static struct location location_of(const struct table *table, uint32_t column, size_t row)
{
    const struct csv *csv = table->reader;
    return (struct location){csv->records.line, table->rows_read + row,
                             columns_cell_of(table, column)};
}

static bool parse_vector(const struct table *table, uint32_t column, size_t row)
{
    struct csv *csv = table->reader;
    const char *text = cell_of(table, column);
    if (!vector_cell_parse(text, &csv->vector))
        return refuse_cell(table, column, "is no point, or list of numbers such as [1.0, 0.5]");
    size_t length = vector_cell_length(&csv->vector);
    if (length == 1 && cell_classify(text, PLAIN_NOTATION) == CELL_MISSING)
        length = csv->vector.values.size = 0;
    if (length != 0 && length != table->columns[column].components) {
        char why[80];
        snprintf(why, sizeof why, "has %zu values, but the first such cell has %u", length,
                 table->columns[column].components);
        return refuse_cell(table, column, why);
    }
    return !csv->vector.is_rounded || table->allows_rounding ||
           table_refuse(table, location_of(table, column, row), text, WOULD_ROUND);
}

static bool read_component(const struct table *table, uint32_t dimension, size_t row, double *value)
{
    const struct vector_cell *vector = &csv_of(table)->vector;
    const uint32_t *taken = &table->coords.columns[dimension];
    const struct column *column = &table->columns[*taken];
    bool is_parsed = dimension > 0 && table->columns[taken[-1]].is_component &&
                     table->columns[taken[-1]].cell == column->cell;
    if (!is_parsed && !parse_vector(table, *taken, row))
        return false;
    const double *values = (const void *)vector->values.bytes;
    *value = vector_cell_length(vector) > 0 ? values[column->component] : NAN;
    *value *= table->conversions[dimension].scale;
    return true;
}

static bool read_scalar(const struct table *table, uint32_t dimension, size_t row, double *value)
{
    const struct notation notation = csv_of(table)->dialect.notation;
    const struct unit_conversion *conversion = &table->conversions[dimension];
    uint32_t column = table->coords.columns[dimension];
    const char *text = cell_of(table, column);
    enum cell cell = cell_parse(text, notation, value);
    if (cell == CELL_MALFORMED || cell == CELL_TEXT) {
        const char *error = angle_read(text, conversion, value);
        return error == NULL ||
               refuse_cell(table, column,
                           error == not_an_angle ? explain_bad_number(table, column) : error);
    }
    if (fabs(*value) >= EXACT_INTEGERS && !table->allows_rounding &&
        cell_rounds(text, notation, *value))
        return table_refuse(table, location_of(table, column, row), text, WOULD_ROUND);
    *value *= conversion->scale;
    return true;
}

static bool read_point(const struct table *table, const struct table_rows *to, size_t row)
{
    for (uint32_t j = 0; j < table->coords.count; j++) {
        uint32_t column = table->coords.columns[j];
        double value = NAN;
        if (!(table->columns[column].is_component ? read_component(table, j, row, &value)
                                                  : read_scalar(table, j, row, &value)))
            return false;
        if (!isfinite(value) && table->if_missing != NULL)
            return table_refuse_missing(table, location_of(table, column, row),
                                        cell_of(table, column));
        real_set(table->type, to->points, row * table->coords.count + j, value);
    }
    return true;
}

/* ---- Rows to match ---- */

static bool read_integers(const struct table *table, const struct table_rows *to, size_t row)
{
    const struct notation notation = csv_of(table)->dialect.notation;
    int64_t *values = (int64_t *)to->points + row * table->coords.count;
    for (uint32_t j = 0; j < table->coords.count; j++) {
        uint32_t column = table->coords.columns[j];
        const char *error = label_from_text(cell_of(table, column), notation, &values[j]);
        if (error != NULL && cell_classify(cell_of(table, column), notation) == CELL_MALFORMED)
            return refuse_cell(table, column, explain_bad_number(table, column));
        if (error != NULL)
            return refuse_cell(table, column, label_error_for_match(error));
    }
    return true;
}

static bool read_text(const struct table *table, struct text_rows *texts)
{
    for (uint32_t j = 0; j < table->coords.count; j++) {
        if (!check_text(table, table->coords.columns[j]))
            return false;
        text_rows_add_cell(texts, cell_of(table, table->coords.columns[j]));
    }
    text_rows_end(texts);
    return true;
}

/* Converts the current record, which has the table's width, into one row of `to`. */
static bool convert_record(const struct table *table, const struct table_rows *to, size_t row)
{
    if (!(to->texts != NULL         ? read_text(table, to->texts)
          : table->type == KNND_I64 ? read_integers(table, to, row)
                                    : read_point(table, to, row)))
        return false;
    return (to->kept == NULL || pass_cells_through(table, to->kept)) &&
           (to->labels == NULL || read_label(table, to, row)) &&
           (to->radii == NULL || read_radius(table, &to->radii[row])) && check_empty_columns(table);
}

/* ---- Opening ---- */

/* The cell that stands above a column. */
static const char *heading_of(const struct text_records *records, const struct layout *layout,
                              uint32_t column)
{
    size_t nth = (size_t)column - layout->lacks_first_name;
    return nth < records->count ? records_cell(records, nth) : "";
}

/* Sets the columns' names and units. Their lines are within the sample, so reading cannot fail. */
static void read_header(struct table *table, const struct layout *layout, const struct hints *hints)
{
    struct text_sample sample;
    struct text_records *records = &sample.records;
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
    input_skip_bom(input);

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
    uint64_t line = csv_of(table)->records.line;
    return COMPLAIN("%s, line %" PRIu64 ": %s; --ignore-lines %" PRIu64 " leaves it out",
                    table->input.name, line, why, line);
}

static bool check_shape(const struct table *table, const struct text_records *records)
{
    if (records->error != NULL)
        return COMPLAIN("%s, line %" PRIu64 ": %s", table->input.name, records->line,
                        records->error);
    size_t width = csv_of(table)->dialect.width;
    if (records->count == width)
        return true;
    char why[128];
    snprintf(why, sizeof why, "with --delimiter %s it has %zu %s, but other rows have %zu",
             delimiter_name(records->delimiter).text, records->count,
             records->count == 1 ? "cell" : "cells", width);
    return refuse_line(table, why);
}

static bool has_word(const char *text, const char *word)
{
    const char *found = strcasestr(text, word);
    return found != NULL && (found == text || found[-1] == ' ') &&
           !isalpha((unsigned char)found[strlen(word)]);
}

/* Refuses a row of totals. A place may be called Total, so the sums must agree too. */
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

static void note(struct occurrences *occurrences, const struct text_records *records)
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

/* Whether the current comment might be a row, such as one that starts with a colour or with a
 * spreadsheet's #NV. Skipping a row would shift every id after it. */
static bool comment_could_be_row(const struct table *table, const struct text_records *records,
                                 const struct dialect *dialect)
{
    /* Between blanks, a mark that stands alone would be a cell too many. */
    if (records->count != dialect->width || (records->is_spaced && records->delimiter == BLANKS))
        return false;
    bool has_values = false, has_stray_words = false;
    for (size_t column = 1; column < records->count; column++) {
        const char *text = records_cell(records, column);
        enum cell cell = cell_classify(text, dialect->notation);
        bool is_word = cell == CELL_TEXT && infer_cell_type(text) == CONTENT_TEXT;
        has_values |= cell >= CELL_TEXT && !is_word;
        has_stray_words |= is_word && table->columns[column].content < CONTENT_TEXT;
    }
    /* Among numbers, #1,2 is a row that someone wants left out, and #version 2 is a remark. */
    const char *first = records_cell(records, 0);
    bool is_formula_error = isupper((unsigned char)first[0]) && !islower((unsigned char)first[1]) &&
                            records->delimiter != BLANKS && !records->is_spaced;
    bool may_be_label = table->columns[0].content >= CONTENT_TEXT || table->rows == 0;
    return has_values && !(has_stray_words && records->is_spaced) &&
           (may_be_label || is_formula_error);
}

static bool check_comment(const struct table *table, const struct csv *csv)
{
    const struct text_records *records = &csv->records;
    bool could_be_a_row = csv->hints.is_free_text
                              ? records->count == csv->dialect.width
                              : comment_could_be_row(table, records, &csv->dialect);
    return csv->hints.comments || !could_be_a_row ||
           refuse_line(table, "it could be a comment or a row; --no-comments reads such lines, "
                              "--comments passes over them");
}

/* Refuses an XYZ file with a second frame, as a trajectory or a series of scans has. */
static bool check_one_frame(const struct table *table, const struct csv *csv, uint64_t rows)
{
    const char *first = records_cell(&csv->records, 0);
    return rows != csv->claimed_rows || csv->records.count > 1 || !is_all_digits(first) ||
           COMPLAIN("%s, line %" PRIu64 ": it is XYZ with several frames, and the second starts "
                    "here; --ignore-lines %" PRIu64 "-999999999999 takes the first alone",
                    table->input.name, csv->records.line, csv->records.line);
}

/* Makes the current record a row, if it is one. */
static bool take_record(struct table *table, const struct table_rows *to, size_t *rows)
{
    struct csv *csv = table->reader;
    const struct text_records *records = &csv->records;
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
