/* The cells of a record as coordinates, a label, a radius and kept text. */
#include <math.h>

#include "client/cli/table/format.h"
#include "client/cli/table/label.h"
#include "client/cli/table/text/reader.h"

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
        const char *text = cell_of(table, column);
        bool is_numeric = table->columns[column].content != CONTENT_TEXT;
        double value;
        if (is_numeric && cell_respell(text, csv->notation, plain))
            kept_add_number(kept, plain, strlen(plain));
        else if (is_numeric && cell_parse(text, csv->notation, &value) == CELL_MISSING &&
                 isinf(value))
            kept_add_number(kept, text, strlen(text));
        else
            kept_add_text(kept, text);
    }
    kept_end_row(kept);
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

static bool read_point(const struct table *table, const struct table_rows *to, size_t row)
{
    const struct csv *csv = table->reader;
    for (uint32_t j = 0; j < table->taken.count; j++) {
        const struct place place = {csv->records.line, table->rows_read + row,
                                    table->taken.columns[j]};
        double value;
        if (!read_number(table, place.column, &value))
            return false;
        if (!isfinite(value) && table->if_missing != NULL)
            return table_refuse_missing(table, place, cell_of(table, place.column));
        real_set(table->type, to->points, row * table->taken.count + j, value);
    }
    return true;
}

static bool read_integers(const struct table *table, const struct table_rows *to, size_t row)
{
    const struct csv *csv = table->reader;
    int64_t *values = (int64_t *)to->points + row * table->taken.count;
    for (uint32_t j = 0; j < table->taken.count; j++) {
        uint32_t column = table->taken.columns[j];
        const char *fault = label_from_text(cell_of(table, column), csv->notation, &values[j]);
        if (fault == NULL)
            continue;
        double value;
        bool is_garbled = cell_parse(cell_of(table, column), csv->notation, &value) == CELL_GARBLED;
        return refuse_cell(table, column,
                           is_garbled ? remedy_for(table, column) : label_fault_of_value(fault));
    }
    return true;
}

static void read_text(const struct table *table, struct texts *texts)
{
    for (uint32_t j = 0; j < table->taken.count; j++)
        texts_add_cell(texts, cell_of(table, table->taken.columns[j]));
    texts_end_row(texts);
}

bool csv_convert(const struct table *table, const struct table_rows *to, size_t row)
{
    if (to->texts != NULL)
        read_text(table, to->texts);
    else if (!(table->type == KNND_I64 ? read_integers : read_point)(table, to, row))
        return false;
    if (to->kept != NULL)
        keep_cells(table, to->kept);
    return (to->labels == NULL || read_label(table, to, row)) &&
           (to->radii == NULL || read_number(table, table->radius_column, &to->radii[row])) &&
           check_left_out(table);
}
