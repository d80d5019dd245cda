#include "client/cli/table/text/outline.h"

#include <ctype.h>

static bool is_unit(const char *text)
{
    static const char *const units[] = {"m",       "mm",     "cm",     "km",  "ft",     "px",
                                        "s",       "d",      "yr",     "deg", "\u00b0", "rad",
                                        "degrees", "meters", "metres", "mas", "arcsec", "arcmin",
                                        "mag",     "pc",     "kpc",    "Mpc"};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (strcmp(text, units[i]) == 0)
            return true;
    }
    return *text == '[' || *text == '(' || strchr(text, '/') != NULL;
}

static bool is_rule(const struct records *records)
{
    size_t longest = 0;
    for (size_t column = 0; column < records->count; column++) {
        const char *text = records_cell(records, column);
        size_t length = strspn(text, "-=");
        if (text[length] != '\0')
            return false;
        longest = length > longest ? length : longest;
    }
    return longest >= 3;
}

static bool fits(const struct table *table, const struct records *records)
{
    size_t count = records->count;
    if (count == table->width + 1)
        return *records_cell(records, count - 1) == '\0';
    if (count == table->width - 1)
        return table->columns[count].content == CONTENT_NOTHING;
    return count == table->width;
}

static struct entry enter(const struct table *table, const struct records *records,
                          struct notation notation)
{
    const char *first = records_cell(records, 0);
    struct entry entry = {
        .line = records->line,
        .last_line = records->lines,
        .width = records->count,
        .fits = fits(table, records) && records->fault == NULL,
        .starts_empty = *first == '\0',
        .counts_up = records->count > 1,
        .count = UNKNOWN,
    };
    size_t units = 0;
    for (size_t column = 0; column < records->count; column++) {
        const char *text = records_cell(records, column);
        double value;
        enum cell cell = cell_parse(text, notation, &value);
        if (column == 0)
            entry.starts_labelled = records->starts_quoted || cell == CELL_TEXT;
        if (column >= entry.starts_empty)
            entry.counts_up &= value == (double)(column - entry.starts_empty);
        if (entry.fits &&
            (column >= table->width || table->columns[column].content != CONTENT_NUMBERS))
            continue;
        entry.numbers += cell >= CELL_GARBLED;
        entry.words += cell == CELL_TEXT;
        entry.gaps += cell <= CELL_MISSING && column >= entry.starts_empty;
        units += cell == CELL_TEXT && is_unit(text);
    }
    entry.annotates = is_rule(records) || (entry.numbers == 0 && 2 * units > entry.words);
    if (records->count == 1 && first[strspn(first, "0123456789")] == '\0')
        entry.count = strtoull(first, NULL, 10);
    return entry;
}

void outline_draw(struct outline *outline, const struct table *table, const struct dialect *dialect,
                  const struct hints *hints)
{
    struct sample sample;
    sample_open(&sample, &table->input, dialect->delimiter, hints);
    while (sample_next(&sample, HEAD))
        outline->entries[sample.seen - 1] = enter(table, &sample.records, dialect->notation);
    outline->size = sample.seen;
    sample_close(&sample);
}

/* As "ra (deg)" may be, but "made by hand" is not. */
static bool is_name(const char *text)
{
    const char *space = strrchr(text, ' ');
    return space == NULL || !isalnum((unsigned char)space[1]);
}

bool outline_has_names_at(const struct table *table, const struct dialect *dialect,
                          const struct hints *hints, uint64_t line)
{
    struct sample sample;
    const struct records *records = &sample.records;
    sample_open(&sample, &table->input, dialect->delimiter, hints);
    bool found = records_read_line(&sample.records, line) && records->count == table->width &&
                 records->fault == NULL && records->lines == line && !records->is_hollow &&
                 !is_rule(records);
    for (size_t column = 0; found && column < table->width; column++) {
        enum cell cell = sample_cell(&sample, column, dialect->notation);
        found = cell == CELL_TEXT ? is_name(records_cell(records, column))
                                  : cell == CELL_EMPTY && column == 0;
    }
    sample_close(&sample);
    return found;
}
