#include "client/formats/text/records.h"

#define END_OF_FILE '\x1a' /* as DOS marks it */

void records_free(struct text_records *records)
{
    free(records->starts);
    free(records->text.bytes);
}

/* ---- Lines ---- */

/* Adds the next line to the text, and sets `found` unless there is none. */
static bool take_line(struct text_records *records, bool *found)
{
    const char *line;
    size_t length;
    if (!input_line(records->input, &line, &length))
        return false;
    *found = line != NULL;
    if (line == NULL)
        return true;
    records->lines++;
    buffer_add(&records->text, line, length);
    if (memchr(line, '\0', length) != NULL)
        records->error = "there is a NUL byte, so the file is damaged";
    return true;
}

static bool start_record(struct text_records *records, bool *found)
{
    records->count = records->text.size = 0;
    records->error = NULL;
    records->line = records->lines + 1;
    return take_line(records, found);
}

static bool is_ignored(const struct text_records *records)
{
    const struct line_ranges *ignored = &records->hints->ignored;
    for (size_t i = 0; i < ignored->count; i++) {
        if (records->line >= ignored->ranges[i].first && records->line <= ignored->ranges[i].last)
            return true;
    }
    return false;
}

/* How far into the line a comment's mark ends, or 0 if it is no comment. */
static size_t find_comment(const char *line)
{
    const char *mark = line;
    while (*mark == ' ' || *mark == '\t')
        mark++;
    if (*mark == '#' && !cell_is_formula_error(mark, strlen(mark)))
        return (size_t)(mark - line) + 1;
    return mark[0] == '/' && mark[1] == '/' ? (size_t)(mark - line) + 2 : 0;
}

/* ---- Cells ---- */

static bool is_padding(const struct text_records *records, char c)
{
    return c == ' ' || (c == '\t' && records->delimiter != '\t');
}

static size_t skip_padding(const struct text_records *records, size_t at)
{
    while (is_padding(records, records->text.bytes[at]))
        at++;
    return at;
}

/* Where a cell lies in the text, and where the delimiter or the end after it does. */
struct cell_span {
    size_t start, end, next;
};

/* Only a quote that opens a cell is special, so that 12°30'45" needs no care. */
static void find_bare_end(const struct text_records *records, struct cell_span *cell)
{
    const char *text = records->text.bytes, *start = text + cell->start;
    cell->next = records->delimiter == BLANKS
                     ? cell->start + strcspn(start, " \t")
                     : (size_t)(strchrnul(start, records->delimiter) - text);
    cell->end = cell->next;
    while (cell->end > cell->start && is_padding(records, text[cell->end - 1]))
        cell->end--;
}

/* Appends the next line, in which a quoted cell continues. */
static bool continue_cell(struct text_records *records)
{
    bool found = false;
    buffer_add(&records->text, "\n", 1);
    if (records->text.size < MAX_ROW_SIZE && !records->is_comment && !take_line(records, &found))
        return false;
    if (!found)
        records->error = "a quote is never closed; --no-quotes takes quotes as text";
    return true;
}

/* Finds the end of a quoted cell, and undoubles its quotes in place. */
static bool find_quoted_end(struct text_records *records, struct cell_span *cell)
{
    size_t at = cell->end = ++cell->start;
    while (records->error == NULL) {
        char *text = records->text.bytes;
        if (text[at] == '"' && text[++at] != '"')
            break;
        if (text[at] != '\0')
            text[cell->end++] = text[at++];
        else if (!continue_cell(records))
            return false;
    }
    cell->next = records->delimiter == BLANKS ? at : skip_padding(records, at);
    char after = records->text.bytes[cell->next];
    if (records->error == NULL && after != '\0' && after != records->delimiter &&
        !is_padding(records, after))
        records->error = "a quote is out of place; double those within a cell, or give --no-quotes";
    return true;
}

static void add_cell(struct text_records *records, const struct cell_span *cell)
{
    if (records->count == records->capacity)
        records->starts = grow_array(records->starts, records->capacity++, sizeof *records->starts);
    records->starts[records->count++] = cell->start;
    records->text.bytes[cell->end] = '\0';
    records->is_empty &= cell->start == cell->end;
}

static bool split(struct text_records *records, size_t at)
{
    records->is_empty = true;
    at = skip_padding(records, at);
    records->starts_quoted = records->text.bytes[at] == '"';
    for (bool more = true; more;) {
        struct cell_span cell = {.start = at};
        if (records->text.bytes[at] != '"' || records->hints->no_quotes)
            find_bare_end(records, &cell);
        else if (!find_quoted_end(records, &cell))
            return false;
        more = records->text.bytes[cell.next] != '\0' && records->error == NULL;
        add_cell(records, &cell);
        at = skip_padding(records, cell.next + more);
        more &= records->delimiter != BLANKS || records->text.bytes[at] != '\0';
    }
    records->is_empty &= records->error == NULL;
    return true;
}

/* ---- Records ---- */

/* A line of tabs is not blank if they are the delimiter: it is a row of empty cells. */
static bool is_blank(const struct text_records *records)
{
    const char *line = records->text.bytes;
    return line[skip_padding(records, *line == END_OF_FILE)] == '\0' && records->error == NULL;
}

bool records_next(struct text_records *records)
{
    bool found;
    do {
        if (!start_record(records, &found))
            return false;
    } while (found && (is_ignored(records) || is_blank(records)));
    if (!found)
        return true;
    const char *line = records->text.bytes;
    size_t start = records->hints->no_comments || records->error != NULL ? 0 : find_comment(line);
    records->is_comment = start > 0;
    records->is_spaced = *line == ' ' || line[start] == ' ';
    return split(records, start);
}

bool records_skip_to(struct text_records *records, uint64_t line)
{
    for (bool found = true; found && records->lines + 1 < line;) {
        if (!start_record(records, &found))
            return false;
    }
    return true;
}

void sample_open(struct text_sample *sample, const struct input *input, char delimiter,
                 const struct hints *hints)
{
    *sample = (struct text_sample){
        .input = input_sample(input),
        .records = {.input = &sample->input, .delimiter = delimiter, .hints = hints},
    };
}

void sample_close(struct text_sample *sample)
{
    records_free(&sample->records);
}

bool sample_next(struct text_sample *sample, size_t most)
{
    struct text_records *records = &sample->records;
    while (sample->seen < most && records_next(records) && records->count > 0) {
        if (!records->is_empty && !records->is_comment) {
            sample->seen++;
            return true;
        }
    }
    return false;
}
