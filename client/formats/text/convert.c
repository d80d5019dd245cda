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
    const struct place place = {csv->records.line, UNKNOWN, columns_cell_of(table, column)};
    const char *text = cell_of(table, column);
    return table_refuse(table, place, text, text_is_utf8(text) ? why : NOT_UTF8);
}

static bool check_text(const struct table *table, uint32_t column)
{
    return text_is_utf8(cell_of(table, column)) || refuse_cell(table, column, NOT_UTF8);
}

static const char *remedy_for(const struct table *table, uint32_t column)
{
    const struct csv *csv = table->reader;
    char plain[LONGEST_NUMBER + 1];
    bool with_point = cell_respell(cell_of(table, column), (struct notation){'.', true}, plain);
    bool with_comma = cell_respell(cell_of(table, column), (struct notation){',', true}, plain);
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
    return (cell != CELL_GARBLED && cell != CELL_TEXT) ||
           refuse_cell(table, column, remedy_for(table, column));
}

static bool read_label(const struct table *table, const struct table_rows *to, size_t row)
{
    const struct csv *csv = table->reader;
    const char *fault = label_from_text(cell_of(table, table->label_column), csv->dialect.notation,
                                        &to->labels[row]);
    return fault == NULL || (fault == label_missing && !table_is_point(table, to, row)) ||
           refuse_cell(table, table->label_column, fault);
}

/* Numbers get a decimal point, as those beside them in the result have. */
static bool keep_cells(const struct table *table, struct passthrough *kept)
{
    const struct csv *csv = table->reader;
    for (uint32_t i = 0; i < table->kept.count; i++) {
        uint32_t column = table->kept.columns[i];
        char plain[LONGEST_NUMBER + 1];
        const char *text = cell_of(table, column);
        bool is_numeric = table->columns[column].content != CONTENT_TEXT;
        double value;
        if (is_numeric && cell_respell(text, csv->dialect.notation, plain))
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

static bool check_left_out(const struct table *table)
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

static struct place place_of(const struct table *table, uint32_t column, size_t row)
{
    const struct csv *csv = table->reader;
    return (struct place){csv->records.line, table->rows_read + row,
                          columns_cell_of(table, column)};
}

static bool parse_vector(const struct table *table, uint32_t column, size_t row)
{
    struct csv *csv = table->reader;
    const char *text = cell_of(table, column);
    double value;
    if (!vector_parse(text, &csv->vector))
        return refuse_cell(table, column, "is no point, or list of numbers such as [1.0, 0.5]");
    size_t length = vector_length(&csv->vector);
    if (length == 1 && cell_parse(text, PLAIN_NOTATION, &value) == CELL_MISSING)
        length = csv->vector.values.size = 0;
    if (length != 0 && length != table->columns[column].components) {
        char why[80];
        snprintf(why, sizeof why, "has %zu values, but the first such cell has %u", length,
                 table->columns[column].components);
        return refuse_cell(table, column, why);
    }
    return !csv->vector.is_rounded || table->allows_rounding ||
           table_refuse_rounded(table, place_of(table, column, row), text);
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
    *value = vector_length(vector) > 0 ? vector_values(vector)[column->component] : NAN;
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
    if (cell == CELL_GARBLED || cell == CELL_TEXT) {
        const char *fault = angle_read(text, conversion, value);
        return fault == NULL ||
               refuse_cell(table, column,
                           fault == angle_absent ? remedy_for(table, column) : fault);
    }
    if (fabs(*value) >= EXACT_INTEGERS && !table->allows_rounding &&
        cell_rounds(text, notation, *value))
        return table_refuse_rounded(table, place_of(table, column, row), text);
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
            return table_refuse_missing(table, place_of(table, column, row),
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
        const char *fault =
            label_from_text(cell_of(table, column), csv->dialect.notation, &values[j]);
        if (fault == NULL)
            continue;
        double value;
        bool is_garbled =
            cell_parse(cell_of(table, column), csv->dialect.notation, &value) == CELL_GARBLED;
        return refuse_cell(table, column,
                           is_garbled ? remedy_for(table, column) : label_fault_of_value(fault));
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

bool csv_convert(const struct table *table, const struct table_rows *to, size_t row)
{
    if (!(to->texts != NULL         ? read_text(table, to->texts)
          : table->type == KNND_I64 ? read_integers(table, to, row)
                                    : read_point(table, to, row)))
        return false;
    return (to->kept == NULL || keep_cells(table, to->kept)) &&
           (to->labels == NULL || read_label(table, to, row)) &&
           (to->radii == NULL || read_radius(table, &to->radii[row])) && check_left_out(table);
}
