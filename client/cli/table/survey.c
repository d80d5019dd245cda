#include "client/cli/table/survey.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "client/cli/console.h"
#include "client/cli/table/cell.h"
#include "client/cli/table/format.h"

/* The most telling kind of cell that a column shows, in its first row and below that. */
struct evidence {
    enum cell first, below;
};

struct survey {
    struct table *table;
    struct evidence *columns;
    uint64_t first_line;
    bool counts_up; /* the first row is 0,1,2..., as pandas names columns that have no names */
    bool has_more;
};

static bool is_numeric(enum cell cell)
{
    return cell >= CELL_GARBLED;
}

static void weigh_first(struct survey *survey, const struct records *records)
{
    uint32_t labels = *records_cell(records, 0) == '\0';
    survey->first_line = records->line;
    survey->counts_up = records->count > 1;
    for (uint32_t column = 0; column < records->count; column++) {
        double value;
        survey->columns[column].first = cell_parse(records_cell(records, column), &value);
        survey->counts_up &= column < labels || value == column - labels;
    }
}

static bool weigh_rest(struct survey *survey, struct records *records)
{
    for (; records_next_with_content(records); survey->has_more = true) {
        if (records->count == 0)
            return true;
        if (!records_check_width(records, survey->table->width))
            return false;
        for (uint32_t column = 0; column < records->count; column++) {
            enum cell *below = &survey->columns[column].below;
            double value;
            enum cell cell =
                is_numeric(*below) ? *below : cell_parse(records_cell(records, column), &value);
            *below = MAX(*below, cell);
        }
    }
    return false;
}

/* A header has text above the numbers. */
static bool detect_header(const struct survey *survey, enum header *header)
{
    const char *name = survey->table->input.name;
    bool names = false, numbers = false;
    for (uint32_t column = 0; column < survey->table->width; column++) {
        const struct evidence *seen = &survey->columns[column];
        if (is_numeric(seen->below) || !survey->has_more) {
            names |= seen->first == CELL_TEXT;
            numbers |= is_numeric(seen->first);
        }
    }
    *header = names && !numbers ? HEADER_PRESENT : HEADER_ABSENT;
    if (!survey->has_more)
        return true;
    if (names && numbers)
        return COMPLAIN("%s, line %" PRIu64 ": it has both text and numbers above columns of "
                        "numbers; say what it is, by --header or --no-header",
                        name, survey->first_line);
    if (survey->counts_up && survey->columns[0].first == CELL_EMPTY)
        *header = HEADER_PRESENT;
    else if (survey->counts_up)
        say("%s, line %" PRIu64 ": taking it as a point; if it numbers the columns, give --header",
            name, survey->first_line);
    return true;
}

static enum content content_of(const struct survey *survey, uint32_t column, bool has_header)
{
    const struct evidence *seen = &survey->columns[column];
    /* pandas and R write the rows' labels in a first column without a name. */
    if (has_header && column == 0 && seen->first == CELL_EMPTY)
        return CONTENT_TEXT;
    if (has_header && !survey->has_more)
        return seen->first == CELL_EMPTY ? CONTENT_NOTHING : CONTENT_NUMBERS;
    enum cell telling = has_header ? seen->below : MAX(seen->first, seen->below);
    return telling == CELL_EMPTY  ? CONTENT_NOTHING
           : telling == CELL_TEXT ? CONTENT_TEXT
                                  : CONTENT_NUMBERS;
}

static bool survey_records(struct table *table, struct records *records, enum header *header)
{
    if (!records_next_with_content(records))
        return false;
    if (records->count == 0 && !records->cut_short)
        return true;
    if (records->count == 0 || records->count > MAX_WIDTH)
        return COMPLAIN("%s: found no row in its first megabyte", table->input.name);
    table->width = (uint32_t)records->count;
    table->columns = allocate(table->width, sizeof *table->columns);

    struct survey survey = {table, .columns = allocate(table->width, sizeof *survey.columns)};
    weigh_first(&survey, records);
    bool ok = weigh_rest(&survey, records) &&
              (*header != HEADER_DETECT || detect_header(&survey, header));
    for (uint32_t column = 0; column < table->width; column++)
        table->columns[column].content = content_of(&survey, column, *header == HEADER_PRESENT);
    free(survey.columns);
    return ok;
}

bool survey_text(struct table *table, char delimiter, enum header *header)
{
    struct input sample = input_sample(&table->input);
    struct records records;
    records_init(&records, &sample, delimiter);
    records.cut_short = !table->input.drained;
    bool ok = survey_records(table, &records, header);
    records_clear(&records);
    input_close(&sample);
    return ok;
}
