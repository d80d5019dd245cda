#include "client/cli/table/text/survey.h"

/* After this many numbers, a column needs no further look. */
#define CONVINCING 64

/* [enum cell]: how many of each a column has. */
typedef size_t tally[CELL_NUMBER + 1];

static bool has_a_number(const struct sample *sample, const struct dialect *dialect)
{
    bool found = false;
    for (size_t column = 0; !found && column < dialect->width; column++)
        found = sample_cell(sample, column, dialect->notation) >= CELL_GARBLED;
    return found;
}

/* A few names look like numbers, and a few numbers are spoilt. In doubt it is numbers, because then
 * the other cells are errors, and nothing is left out unnoticed. */
static enum content content_of(const tally seen)
{
    size_t numbers = seen[CELL_NUMBER] + seen[CELL_GARBLED];
    if (seen[CELL_TEXT] > 3 * numbers)
        return CONTENT_TEXT;
    return numbers + seen[CELL_MISSING] > 0 ? CONTENT_NUMBERS : CONTENT_NOTHING;
}

size_t survey_columns(struct table *table, const struct dialect *dialect, const struct hints *hints,
                      uint64_t first_line)
{
    tally *seen = allocate(table->width, sizeof *seen);
    size_t rows = 0;
    struct sample sample;
    sample_open(&sample, &table->input, dialect->delimiter, hints);
    records_skip_to(&sample.records, first_line);
    while (sample_next(&sample, first_line > 0 ? SIZE_MAX : HEAD)) {
        bool fits = sample.records.count == table->width;
        if (first_line == 0 && !(fits && has_a_number(&sample, dialect)))
            continue;
        rows++;
        for (uint32_t column = 0; fits && column < table->width; column++) {
            if (seen[column][CELL_NUMBER] < CONVINCING + seen[column][CELL_TEXT])
                seen[column][sample_cell(&sample, column, dialect->notation)]++;
        }
    }
    sample_close(&sample);
    for (uint32_t column = 0; column < table->width; column++)
        table->columns[column].content = rows > 0 ? content_of(seen[column]) : CONTENT_NUMBERS;
    free(seen);
    return rows;
}
