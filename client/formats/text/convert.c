/* The cells of a record as coordinates, a label, a radius and kept text. */
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "client/formats/columns.h"
#include "client/formats/encoding.h"
#include "client/formats/format.h"
#include "client/formats/label.h"
#include "client/formats/text/reader.h"

static const char *cell_of(const struct table *table, uint32_t column)
{
    return records_cell(&((const struct csv *)table->reader)->records,
                        columns_cell_of(table, column));
}

static bool refuse_cell(const struct table *table, uint32_t column, const char *why)
{
    const struct csv *csv = table->reader;
    const struct location place = {csv->records.line, UNKNOWN, columns_cell_of(table, column)};
    const char *text = cell_of(table, column);
    return table_refuse(table, place, text, text_is_utf8(text) ? why : NOT_UTF8);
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

/* Numbers get a decimal point, as those beside them in the result have. */
static bool pass_cells_through(const struct table *table, struct passthrough *kept)
{
    const struct csv *csv = table->reader;
    for (uint32_t i = 0; i < table->kept.count; i++) {
        uint32_t column = table->kept.columns[i];
        char plain[MAX_NUMBER_LENGTH + 1];
        const char *text = cell_of(table, column);
        bool is_numeric = table->columns[column].content != CONTENT_TEXT;
        double value;
        if (is_numeric && cell_normalise(text, csv->dialect.notation, plain))
            passthrough_add_number(kept, plain, strlen(plain));
        else if (is_numeric && cell_parse(text, csv->dialect.notation, &value) == CELL_MISSING &&
                 isinf(value))
            passthrough_add_number(kept, text, strlen(text));
        else if (check_text(table, column))
            passthrough_add_text(kept, text);
        else
            return false;
    }
    passthrough_end_row(kept);
    return true;
}

static bool check_empty_columns(const struct table *table)
{
    const struct csv *csv = table->reader;
    double value;
    for (uint32_t i = 0; i < table->empty.count; i++) {
        uint32_t column = table->empty.columns[i];
        if (cell_parse(cell_of(table, column), csv->dialect.notation, &value) == CELL_NUMBER)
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
    double value;
    if (!vector_cell_parse(text, &csv->vector))
        return refuse_cell(table, column, "is no point, or list of numbers such as [1.0, 0.5]");
    size_t length = vector_cell_length(&csv->vector);
    if (length == 1 && cell_parse(text, PLAIN_NOTATION, &value) == CELL_MISSING)
        length = csv->vector.values.size = 0;
    if (length != 0 && length != table->columns[column].components) {
        char why[80];
        snprintf(why, sizeof why, "has %zu values, but the first such cell has %u", length,
                 table->columns[column].components);
        return refuse_cell(table, column, why);
    }
    return !csv->vector.is_rounded || table->allows_rounding ||
           table_refuse_rounded(table, location_of(table, column, row), text);
}

static bool read_component(const struct table *table, uint32_t dimension, size_t row, double *value)
{
    const struct vector_cell *vector = &((const struct csv *)table->reader)->vector;
    const uint32_t *taken = &table->coords.columns[dimension];
    const struct column *column = &table->columns[*taken];
    bool is_parsed = dimension > 0 && table->columns[taken[-1]].is_component &&
                     table->columns[taken[-1]].cell == column->cell;
    if (!is_parsed && !parse_vector(table, *taken, row))
        return false;
    *value = vector_cell_length(vector) > 0 ? vector_cell_values(vector)[column->component] : NAN;
    *value *= table->conversions[dimension].scale;
    return true;
}

static bool read_scalar(const struct table *table, uint32_t dimension, size_t row, double *value)
{
    const struct notation notation = ((const struct csv *)table->reader)->dialect.notation;
    const struct conversion *conversion = &table->conversions[dimension];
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
        return table_refuse_rounded(table, location_of(table, column, row), text);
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
    const struct csv *csv = table->reader;
    int64_t *values = (int64_t *)to->points + row * table->coords.count;
    for (uint32_t j = 0; j < table->coords.count; j++) {
        uint32_t column = table->coords.columns[j];
        const char *error =
            label_from_text(cell_of(table, column), csv->dialect.notation, &values[j]);
        if (error == NULL)
            continue;
        double value;
        bool is_malformed =
            cell_parse(cell_of(table, column), csv->dialect.notation, &value) == CELL_MALFORMED;
        return refuse_cell(table, column,
                           is_malformed ? explain_bad_number(table, column)
                                        : label_error_for_match(error));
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

bool convert_record(const struct table *table, const struct table_rows *to, size_t row)
{
    if (!(to->texts != NULL         ? read_text(table, to->texts)
          : table->type == KNND_I64 ? read_integers(table, to, row)
                                    : read_point(table, to, row)))
        return false;
    return (to->kept == NULL || pass_cells_through(table, to->kept)) &&
           (to->labels == NULL || read_label(table, to, row)) &&
           (to->radii == NULL || read_radius(table, &to->radii[row])) && check_empty_columns(table);
}
