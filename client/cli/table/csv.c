/* Tables of text. The first megabyte shows the delimiter, the header, and which columns hold
 * numbers; whatever later disagrees with it is an error. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/console.h"
#include "client/cli/table/cell.h"
#include "client/cli/table/format.h"
#include "client/cli/table/records.h"
#include "proto/text.h"

struct csv {
    struct records records;
    /* Rows of empty cells keep their ids, as in the table that was saved; only those at the very
     * end, which spreadsheets add, are not rows. So they wait here until more data follows. */
    uint64_t hollow;
    bool held; /* the current record is yet to be returned */
};

/* What the sample shows of a column. */
struct evidence {
    enum cell first;
    bool numbers_below;
};

static bool check_width(const struct table *table, const struct records *records)
{
    return records->count == table->width ||
           COMPLAIN("%s, line %" PRIu64 ": there are %zu cells, but the first row has %u",
                    table->input.name, records->line, records->count, table->width);
}

static bool next_with_content(struct records *records)
{
    bool ok;
    do
        ok = records_next(records);
    while (ok && records->count > 0 && records_is_hollow(records));
    return ok;
}

static bool is_numeric(enum cell cell)
{
    return cell == CELL_NUMBER || cell == CELL_GARBLED;
}

static bool gather(const struct table *table, struct records *records, struct evidence *evidence,
                   bool *has_more)
{
    double ignored;
    for (uint32_t column = 0; column < table->width; column++)
        evidence[column].first = cell_parse(records_cell(records, column), &ignored);
    for (*has_more = false; next_with_content(records); *has_more = true) {
        if (records->count == 0)
            return true;
        if (!check_width(table, records))
            return false;
        for (uint32_t column = 0; column < table->width; column++) {
            bool *numbers = &evidence[column].numbers_below;
            *numbers = *numbers || is_numeric(cell_parse(records_cell(records, column), &ignored));
        }
    }
    return false;
}

/* A header has text above the numbers. */
static enum header detect_header(const struct table *table, const struct evidence *evidence,
                                 bool has_more)
{
    bool names = false, numbers = false;
    for (uint32_t column = 0; column < table->width; column++) {
        if (evidence[column].numbers_below || !has_more) {
            names |= evidence[column].first == CELL_TEXT;
            numbers |= is_numeric(evidence[column].first);
        }
    }
    if (names && numbers && has_more)
        return HEADER_DETECT;
    return names && !numbers ? HEADER_PRESENT : HEADER_ABSENT;
}

/* Sets the table's columns, and settles `header`. */
static bool survey(struct table *table, struct records *records, enum header *header)
{
    if (!next_with_content(records))
        return false;
    uint64_t first_line = records->line;
    if (records->count > MAX_WIDTH || (records->count == 0 && records->cut_short))
        return COMPLAIN("%s: found no row in its first megabyte", table->input.name);
    table->width = (uint32_t)records->count;
    table->columns = allocate(table->width, sizeof *table->columns);

    struct evidence *evidence = allocate(table->width, sizeof *evidence);
    bool has_more = false;
    bool ok = gather(table, records, evidence, &has_more);
    if (*header == HEADER_DETECT)
        *header = detect_header(table, evidence, has_more);
    for (uint32_t column = 0; column < table->width; column++) {
        const struct evidence *seen = &evidence[column];
        bool by_first = *header == HEADER_PRESENT ? !has_more
                        : has_more                ? is_numeric(seen->first)
                                                  : seen->first != CELL_TEXT;
        table->columns[column].is_text = !seen->numbers_below && !by_first;
    }
    free(evidence);
    return ok && (*header != HEADER_DETECT ||
                  COMPLAIN("%s, line %" PRIu64 ": it has both text and numbers above columns of "
                           "numbers; say what it is, by --header or --no-header",
                           table->input.name, first_line));
}

static bool take_header(struct table *table, struct records *records)
{
    if (!next_with_content(records))
        return false;
    for (uint32_t column = 0; column < table->width; column++) {
        table->columns[column].name = must(strndup(records_cell(records, column), 255));
        text_make_plain(table->columns[column].name);
    }
    return true;
}

static bool open_csv(struct table *table, const struct table_options *options)
{
    static const char byte_order_mark[3] = "\xef\xbb\xbf";
    struct input *input = &table->input;
    if (input->end >= 3 && memcmp(input->buffer, byte_order_mark, 3) == 0)
        input->start = 3;

    struct input sample = input_sample(input);
    char delimiter = records_detect_delimiter(&sample);
    input_close(&sample);
    struct csv *csv = table->reader = allocate(1, sizeof *csv);
    records_init(&csv->records, input, delimiter);
    table->type = KNND_F64;

    struct records records;
    enum header header = options->header;
    sample = input_sample(input);
    records_init(&records, &sample, delimiter);
    records.cut_short = !input->drained;
    bool ok = survey(table, &records, &header);
    records_clear(&records);
    input_close(&sample);
    return ok && (header != HEADER_PRESENT || take_header(table, &csv->records));
}

static bool convert(const struct table *table, const struct records *records, void *row)
{
    if (!check_width(table, records))
        return false;
    for (uint32_t j = 0; j < table->dimensions; j++) {
        const char *text = records_cell(records, table->taken[j]), *name = table_name(table, j);
        double value;
        enum cell cell = cell_parse(text, &value);
        if (cell == CELL_GARBLED || cell == CELL_TEXT)
            return COMPLAIN("%s, line %" PRIu64 ", column %u%s%s: '%.40s' is not a number; %s",
                            table->input.name, records->line, table->taken[j], name ? ", " : "",
                            name ? name : "", text,
                            cell == CELL_GARBLED
                                ? "write it as in -1234.5, or leave it out by --columns"
                                : "--columns can leave the column out");
        real_set(table->type, row, j, value);
    }
    return true;
}

static bool read_csv(struct table *table, void *values, size_t capacity, size_t *rows)
{
    struct csv *csv = table->reader;
    struct records *records = &csv->records;
    while (*rows < capacity) {
        if (!csv->held && !records_next(records))
            return false;
        if (records->count == 0)
            return true;
        csv->held = !records_is_hollow(records);
        if (!csv->held) {
            csv->hollow++;
            continue;
        }
        void *row = (char *)values + (*rows)++ * table_row_size(table);
        if (csv->hollow > 0) {
            csv->hollow--;
            for (uint32_t j = 0; j < table->dimensions; j++)
                real_set(table->type, row, j, NAN);
        } else if (convert(table, records, row)) {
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
