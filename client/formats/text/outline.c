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
    const struct unit *unit = vocabulary_find_unit(word);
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

bool is_horizontal_rule(const struct records *records)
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
        return table->columns[count].content == CONTENT_EMPTY;
    return count == table->width;
}

static enum row_class classify(const struct record_info *info, size_t units)
{
    if (info->numbers > 0)
        return info->words == 0 && info->numbers > info->gaps ? ROW_NUMBERS : ROW_SOME_NUMBERS;
    if (info->words == 0)
        return ROW_EMPTY;
    return 2 * units > info->words ? ROW_UNITS : info->gaps > 0 ? ROW_SOME_NAMES : ROW_NAMES;
}

static struct record_info describe_record(const struct table *table, const struct records *records,
                                          struct notation notation)
{
    const char *first = records_cell(records, 0);
    struct record_info info = {
        .line = records->line,
        .last_line = records->lines,
        .width = records->count,
        .starts_empty = *first == '\0',
        .counts_up = true,
        .count = UNKNOWN,
    };
    if (records->error != NULL)
        return info; /* a misfit, of which nothing is known */
    bool is_fit = fits(table, records);
    size_t units = 0;
    for (size_t column = 0; column < records->count; column++) {
        const char *text = records_cell(records, column);
        double value;
        enum cell cell = cell_parse(text, notation, &value);
        if (column == 0)
            info.starts_labelled = records->starts_quoted || cell == CELL_TEXT;
        if (column >= info.starts_empty)
            info.counts_up &= value == (double)(column - info.starts_empty);
        enum content content = !is_fit                 ? CONTENT_NUMBERS
                               : column < table->width ? table->columns[column].content
                                                       : CONTENT_EMPTY;
        if (content >= CONTENT_TEXT)
            continue;
        if (cell == CELL_TEXT && content != CONTENT_NUMBERS && infer_cell_type(text) == content)
            cell = CELL_NUMBER;
        info.numbers += cell >= CELL_MALFORMED;
        info.words += cell == CELL_TEXT;
        info.gaps += cell <= CELL_MISSING && column >= info.starts_empty;
        info.names_coordinates |= cell == CELL_TEXT && vocabulary_interpret(text).role != NO_ROLE;
        units += cell == CELL_TEXT && is_unit(text);
    }
    info.class = is_horizontal_rule(records) ? ROW_RULE
                 : is_fit                    ? classify(&info, units)
                                             : ROW_RAGGED;
    if (records->count == 1 && first[strspn(first, "0123456789")] == '\0')
        info.count = strtoull(first, NULL, 10);
    return info;
}

void outline_draw(struct outline *outline, const struct table *table, const struct dialect *dialect,
                  const struct hints *hints)
{
    struct sample sample;
    sample_open(&sample, &table->input, dialect->delimiter, hints);
    while (sample_next(&sample, HEAD_RECORDS))
        outline->entries[sample.seen - 1] =
            describe_record(table, &sample.records, dialect->notation);
    outline->size = sample.seen;
    sample_close(&sample);
}
