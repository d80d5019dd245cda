#include "client/cli/table/records.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/console.h"
#include "client/cli/table/cell.h"

#define LONGEST_RECORD ((size_t)64 << 20)

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

/* Tabs alone may be a row of empty cells. */
static bool says_nothing(const char *line, size_t length, char delimiter)
{
    bool has_tabs = false;
    size_t at = 0;
    for (; at < length && is_blank(line[at]); at++)
        has_tabs |= line[at] == '\t';
    bool comment = at < length && line[at] == '#' && !cell_is_failure(line + at, length - at);
    return !(has_tabs && delimiter == '\t') && (at == length || comment);
}

/* Trims the line, and turns each run of blanks into one tab. Returns its new length. */
static size_t squeeze(char *line, size_t length)
{
    size_t kept = 0;
    for (size_t at = 0; at < length; at++) {
        if (!is_blank(line[at]))
            line[kept++] = line[at];
        else if (kept > 0 && at + 1 < length && !is_blank(line[at + 1]))
            line[kept++] = '\t';
    }
    return kept;
}

static size_t count_cells(const char *line, size_t length, char delimiter)
{
    bool quoted = false;
    size_t cells = 1;
    for (size_t at = 0; at < length; at++) {
        quoted ^= line[at] == '"';
        cells += !quoted && line[at] == delimiter;
    }
    return cells;
}

char records_detect_delimiter(struct input *input)
{
    static const char marks[] = {'\t', ';', ','};
    int lines = 0, by_mark[sizeof marks] = {0}, by_blanks = 0;
    char *line;
    size_t length;
    while (lines < 16 && input_line(input, &line, &length) && line != NULL) {
        if (says_nothing(line, length, BLANKS))
            continue;
        lines++;
        for (size_t i = 0; i < sizeof marks; i++)
            by_mark[i] += count_cells(line, length, marks[i]) > 1;
        by_blanks += count_cells(line, squeeze(line, length), '\t') > 1;
    }
    size_t best = 0;
    for (size_t i = 1; i < sizeof marks; i++)
        best = by_mark[i] > by_mark[best] ? i : best;
    /* Most lines, not all: a ragged one should be refused by its number. */
    if (2 * by_mark[best] > lines)
        return marks[best];
    return 2 * by_blanks > lines ? BLANKS : ',';
}

void records_init(struct records *records, struct input *input, char delimiter)
{
    *records = (struct records){.input = input, .delimiter = delimiter};
    /* Strict, or a stray quote would swallow the rows after it. */
    csv_init(&records->parser, CSV_STRICT);
    csv_set_blk_size(&records->parser, 1 << 16);
    csv_set_delim(&records->parser, delimiter == BLANKS ? '\t' : (unsigned char)delimiter);
}

void records_clear(struct records *records)
{
    csv_free(&records->parser);
    free(records->starts);
    free(records->text);
}

static void on_cell(void *cell, size_t length, void *context)
{
    struct records *records = context;
    if (records->count == records->starts_capacity) {
        records->starts_capacity = 2 * records->count + 16;
        records->starts =
            must(reallocarray(records->starts, records->starts_capacity, sizeof(size_t)));
    }
    if (records->length + length >= records->capacity) {
        records->capacity = 2 * (records->length + length) + 256;
        records->text = must(realloc(records->text, records->capacity));
    }
    records->starts[records->count++] = records->length;
    memcpy(records->text + records->length, cell, length);
    records->length += length;
    records->text[records->length++] = '\0';
}

static void on_record(int ending, void *context)
{
    (void)ending;
    ((struct records *)context)->complete = true;
}

static bool feed(struct records *records, const char *bytes, size_t size)
{
    return csv_parse(&records->parser, bytes, size, on_cell, on_record, records) == size;
}

static bool refuse(const struct records *records, uint64_t line, const char *why)
{
    return COMPLAIN("%s, line %" PRIu64 ": %s", records->input->name, line, why);
}

/* Dropping a row as a comment would shift every id after it. */
static bool could_be_a_row(const struct records *records, const char *line, size_t length)
{
    return length > 1 && line[0] == '#' && line[1] != ' ' && records->delimiter != BLANKS &&
           count_cells(line, length, records->delimiter) == records->labelled_width;
}

bool records_next(struct records *records)
{
    records->count = records->length = 0;
    records->complete = false;
    for (size_t fed = 0; !records->complete;) {
        char *line;
        size_t length;
        if (!input_line(records->input, &line, &length))
            return false;
        if (line == NULL || fed > LONGEST_RECORD) {
            records->count = 0;
            return fed == 0 || records->cut_short ||
                   refuse(records, records->line, "a quote is never closed");
        }
        records->lines++;
        if (memchr(line, '\0', length) != NULL)
            return refuse(records, records->lines, "there is a NUL byte, so the file is damaged");
        if (fed == 0 && says_nothing(line, length, records->delimiter)) {
            if (could_be_a_row(records, line, length))
                return refuse(records, records->lines,
                              "if this is a row, put its first cell in quotes; if a comment, put a "
                              "space after the #");
            continue;
        }
        if (fed == 0)
            records->line = records->lines;
        if (records->delimiter == BLANKS)
            length = squeeze(line, length);
        if (!feed(records, line, length) || !feed(records, "\n", 1))
            return refuse(
                records, records->lines,
                "a quote is out of place; put the whole cell in quotes, and double those within");
        fed += length + 1;
    }
    return true;
}

bool records_next_with_content(struct records *records)
{
    bool ok;
    do
        ok = records_next(records);
    while (ok && records->count > 0 && records_is_hollow(records));
    return ok;
}

bool records_check_width(const struct records *records, size_t width)
{
    return records->count == width ||
           COMPLAIN("%s, line %" PRIu64 ": there are %zu cells, but the first row has %zu",
                    records->input->name, records->line, records->count, width);
}
