#include "client/formats/text/outline.h"

#include <stdio.h>

#include "client/formats/text/survey.h"

static bool is_known_unit(const char *text, size_t length)
{
    /* Not all of column_names.txt: "miles" and "PC" are as likely to be names. */
    static const char *const units[] = {"m",   "mm", "cm",  "km",  "ft",     "um",
                                        "px",  "s",  "d",   "yr",  "meters", "metres",
                                        "mag", "pc", "kpc", "Mpc", "Jy",     "mJy"};
    char word[16];
    snprintf(word, sizeof word, "%.*s", (int)length, text);
    const struct unit *unit = names_find_unit(word);
    if (unit != NULL && unit->kind == UNIT_ANGLE)
        return true;
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (strlen(units[i]) == length && strncmp(text, units[i], length) == 0)
            return true;
    }
    return false;
}

/* Such as m, (km/s) or [anything], but not n/d or lat/deg. */
static bool is_unit(const char *text)
{
    const char *first = text + (*text == '(');
    return *text == '[' || is_known_unit(first, strcspn(first, "/)"));
}

bool outline_is_rule(const struct records *records)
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

static enum look look_of(const struct entry *entry, size_t units)
{
    if (entry->numbers > 0)
        return entry->words == 0 && entry->numbers > entry->gaps ? LOOK_NUMBERS : LOOK_SOME_NUMBERS;
    if (entry->words == 0)
        return LOOK_NOTHING;
    return 2 * units > entry->words ? LOOK_UNITS : entry->gaps > 0 ? LOOK_SOME_NAMES : LOOK_NAMES;
}

static struct entry enter(const struct table *table, const struct records *records,
                          struct notation notation)
{
    const char *first = records_cell(records, 0);
    struct entry entry = {
        .line = records->line,
        .last_line = records->lines,
        .width = records->count,
        .starts_empty = *first == '\0',
        .counts_up = true,
        .count = UNKNOWN,
    };
    if (records->fault != NULL)
        return entry; /* a misfit, of which nothing is known */
    bool is_fit = fits(table, records);
    size_t units = 0;
    for (size_t column = 0; column < records->count; column++) {
        const char *text = records_cell(records, column);
        double value;
        enum cell cell = cell_parse(text, notation, &value);
        if (column == 0)
            entry.starts_labelled = records->starts_quoted || cell == CELL_TEXT;
        if (column >= entry.starts_empty)
            entry.counts_up &= value == (double)(column - entry.starts_empty);
        enum content content = !is_fit                 ? CONTENT_NUMBERS
                               : column < table->width ? table->columns[column].content
                                                       : CONTENT_NOTHING;
        if (content >= CONTENT_TEXT)
            continue;
        if (cell == CELL_TEXT && content != CONTENT_NUMBERS && survey_text(text) == content)
            cell = CELL_NUMBER;
        entry.numbers += cell >= CELL_GARBLED;
        entry.words += cell == CELL_TEXT;
        entry.gaps += cell <= CELL_MISSING && column >= entry.starts_empty;
        entry.names_coordinates |= cell == CELL_TEXT && names_interpret(text).role != NO_ROLE;
        units += cell == CELL_TEXT && is_unit(text);
    }
    entry.look = outline_is_rule(records) ? LOOK_RULE
                 : is_fit                 ? look_of(&entry, units)
                                          : LOOK_MISFIT;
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
