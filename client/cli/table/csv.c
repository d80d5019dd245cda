/* Tables of text. Whatever disagrees with the survey of their first megabyte is an error. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/console.h"
#include "client/cli/table/cell.h"
#include "client/cli/table/format.h"
#include "client/cli/table/label.h"
#include "client/cli/table/survey.h"
#include "proto/text.h"

#define LONGEST_NAME 255

struct csv {
    struct records records;
    /* Rows of empty cells keep their ids, as in the table that was saved; only those at the very
     * end, which spreadsheets add, are not rows. So they wait here until more data follows. */
    uint64_t hollow;
    bool held; /* the current record is yet to be returned */
};

static bool take_header(struct table *table, struct records *records)
{
    if (!records_next_with_content(records))
        return false;
    for (uint32_t column = 0; column < table->width; column++) {
        table->columns[column].name = must(strndup(records_cell(records, column), LONGEST_NAME));
        text_make_plain(table->columns[column].name);
    }
    return true;
}

static bool open_csv(struct table *table, const struct table_options *options)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    struct input *input = &table->input;
    if (input_starts_with(input, byte_order_mark))
        input->start = strlen(byte_order_mark);

    struct input sample = input_sample(input);
    char delimiter = records_detect_delimiter(&sample);
    input_close(&sample);
    struct csv *csv = table->reader = allocate(1, sizeof *csv);
    records_init(&csv->records, input, delimiter);
    table->type = KNND_F64;

    enum header header = options->header;
    if (!survey_text(table, delimiter, &header) ||
        (header == HEADER_PRESENT && !take_header(table, &csv->records)))
        return false;
    if (table->width > 0 && table->columns[0].content == CONTENT_TEXT)
        csv->records.labelled_width = table->width;
    return true;
}

static bool refuse_cell(const struct table *table, const struct records *records, uint32_t column,
                        const char *why)
{
    const char *name = table->columns[column].name;
    return COMPLAIN("%s, line %" PRIu64 ", column %u%s%s: '%.40s' %s", table->input.name,
                    records->line, column, name != NULL ? ", " : "", name != NULL ? name : "",
                    records_cell(records, column), why);
}

static bool read_number(const struct table *table, const struct records *records, uint32_t column,
                        double *value)
{
    enum cell cell = cell_parse(records_cell(records, column), value);
    if (cell != CELL_GARBLED && cell != CELL_TEXT)
        return true;
    if (column == table->radius_column)
        return refuse_cell(table, records, column, "is not a radius; write it as in 1234.5");
    return refuse_cell(table, records, column,
                       cell == CELL_GARBLED
                           ? "is not a number; write it as in -1234.5, or leave it out by --columns"
                           : "is not a number; --columns can leave the column out");
}

static bool read_label(const struct table *table, const struct records *records,
                       const struct table_rows *to, size_t row)
{
    const char *fault =
        label_from_text(records_cell(records, table->label_column), &to->labels[row]);
    return fault == NULL || (fault == label_missing && !table_is_point(table, to, row)) ||
           refuse_cell(table, records, table->label_column, fault);
}

static bool check_left_out(const struct table *table, const struct records *records)
{
    double value;
    for (uint32_t column = 0; table->guessed && column < table->width; column++) {
        if (table->columns[column].content == CONTENT_NOTHING &&
            cell_parse(records_cell(records, column), &value) == CELL_NUMBER)
            return refuse_cell(
                table, records, column,
                "is in a column that was left out as empty; choose the columns by --columns");
    }
    return true;
}

static bool convert(const struct table *table, const struct records *records,
                    const struct table_rows *to, size_t row)
{
    if (!records_check_width(records, table->width))
        return false;
    for (uint32_t j = 0; j < table->dimensions; j++) {
        double value;
        if (!read_number(table, records, table->taken[j], &value))
            return false;
        real_set(table->type, to->points, row * table->dimensions + j, value);
    }
    return (to->labels == NULL || read_label(table, records, to, row)) &&
           (to->radii == NULL ||
            read_number(table, records, table->radius_column, &to->radii[row])) &&
           check_left_out(table, records);
}

static void set_missing(const struct table *table, const struct table_rows *to, size_t row)
{
    for (uint32_t j = 0; j < table->dimensions; j++)
        real_set(table->type, to->points, row * table->dimensions + j, NAN);
    if (to->labels != NULL)
        to->labels[row] = 0;
    if (to->radii != NULL)
        to->radii[row] = 0;
}

static bool read_csv(struct table *table, const struct table_rows *to, size_t capacity,
                     size_t *rows)
{
    struct csv *csv = table->reader;
    struct records *records = &csv->records;
    while (*rows < capacity) {
        if (!csv->held && !records_next(records))
            return false;
        if (records->count == 0) {
            if (csv->hollow > 0)
                say("%s: ignoring the empty rows at its end (%" PRIu64 ")", table->input.name,
                    csv->hollow);
            return true;
        }
        csv->held = !records_is_hollow(records);
        if (!csv->held) {
            csv->hollow++;
            continue;
        }
        size_t row = (*rows)++;
        if (csv->hollow > 0) {
            csv->hollow--;
            set_missing(table, to, row);
        } else if (convert(table, records, to, row)) {
            csv->held = false;
        } else {
            return false;
        }
    }
    return true;
}

static void close_csv(void *reader)
{
    records_clear(&((struct csv *)reader)->records);
    free(reader);
}

const struct format csv_format = {open_csv, read_csv, close_csv};
