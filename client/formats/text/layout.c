/* From the top: any count, any title, any header, any lines of units, and the rows. A header is
 * words above the columns of numbers. */
#include "client/formats/text/layout.h"

#include <inttypes.h>

#include "client/formats/columns.h"
#include "client/formats/text/comments.h"
#include "client/formats/text/outline.h"

struct page {
    const struct table *table;
    const struct dialect *dialect;
    const struct hints *hints;
    const char *name;
    const struct entry *top, *end;
    struct layout *layout;
};

static bool is_beside(const struct entry *above, const struct entry *below)
{
    return above->last_line + 1 == below->line;
}

/* The first that looks at least that much like a row, or the end. */
static const struct entry *find(const struct page *page, enum look least)
{
    const struct entry *entry = page->top;
    while (entry < page->end && entry->look < least)
        entry++;
    return entry;
}

/* Of those from `first` up to `end`. */
static void announce(const struct page *page, const struct entry *first, const struct entry *end,
                     const char *what)
{
    if (first >= end)
        return;
    if (first->line == end[-1].last_line)
        say("%s: passing over line %" PRIu64 ", as %s", page->name, first->line, what);
    else
        say("%s: passing over lines %" PRIu64 " to %" PRIu64 ", as %s", page->name, first->line,
            end[-1].last_line, what);
}

/* ---- With a header ---- */

/* It is the last line of names above the numbers. The first line that fits needs only some names,
 * and a file without numbers has its header first. Returns NULL if there is none. */
static const struct entry *find_header(const struct page *page)
{
    const struct entry *first = find(page, LOOK_NOTHING), *row = find(page, LOOK_NUMBERS);
    if (row == page->end)
        row = find(page, LOOK_SOME_NUMBERS);
    const struct entry *header = NULL;
    for (const struct entry *entry = first; entry < row; entry++) {
        bool is_found = header != NULL && header->look == LOOK_NAMES;
        if (is_found && (entry->look == LOOK_SOME_NUMBERS || row == page->end))
            break;
        bool is_partial = entry->look == LOOK_SOME_NAMES || entry->look == LOOK_UNITS;
        if (entry->look == LOOK_NAMES || (is_partial && entry == first))
            header = entry;
    }
    return header;
}

/* Whether what is above the header might be the true one, and so the header a spoilt row. */
static bool is_rival(const struct entry *above, const struct entry *header)
{
    return above->look >= LOOK_NAMES && above->gaps == 0 && is_beside(above, header) &&
           (above->names_coordinates || !header->names_coordinates);
}

static bool settle_header(const struct page *page, const struct entry *header)
{
    struct layout *layout = page->layout;
    if (header > page->top && is_rival(header - 1, header))
        return COMPLAIN("%s: line %" PRIu64 " or line %" PRIu64 " could be the header; name the "
                        "other by --ignore-lines",
                        page->name, header[-1].line, header->line);
    const struct entry *row = header + 1;
    for (; row < page->end && (row->look == LOOK_UNITS || row->look == LOOK_RULE); row++) {
        if (row->look == LOOK_UNITS)
            layout->units_line = row->line;
    }
    announce(page, page->top, header, "a title");
    announce(page, header + 1, row, "part of the header");
    layout->header_line = header->line;
    layout->first_line = row[-1].last_line + 1;
    return true;
}

/* ---- Without ---- */

/* Whether the line just above the row is words, one fewer than it has cells. */
static bool has_short_header(const struct page *page, const struct entry *row)
{
    return row > page->top && page->layout->claimed_rows == UNKNOWN && is_beside(row - 1, row) &&
           row[-1].look == LOOK_MISFIT && row[-1].width + 1 == row->width &&
           row[-1].words == row[-1].width;
}

static bool check_short_header(const struct page *page, const struct entry *row)
{
    if (!has_short_header(page, row))
        return true;
    const struct dialect *dialect = page->dialect;
    uint64_t line = row[-1].line;
    if (row->width > 2)
        return COMPLAIN("%s, line %" PRIu64 ": it has a cell fewer than the rows; give "
                        "--ignore-lines %" PRIu64
                        ", and if they start with their number, --columns",
                        page->name, line, line);
    bool is_settled = page->hints->delimiter != '\0' || page->hints->decimal != '\0';
    return is_settled || dialect->delimiter != ',' || dialect->has_fractions ||
           COMPLAIN("%s, line %" PRIu64 ": if it names one column, give --decimal comma; if it is "
                    "a title above two, give --ignore-lines %" PRIu64,
                    page->name, line, line);
}

static bool check_first_row(const struct page *page, const struct entry *row)
{
    if (row->counts_up && row + 1 < page->end)
        say("%s, line %" PRIu64 ": taking it as a point; if it numbers the columns, give --header",
            page->name, row->line);
    return row->words == 0 || row->numbers == 0 ||
           COMPLAIN("%s, line %" PRIu64 ": it has both text and numbers above columns of numbers; "
                    "say what it is, by --header, --no-header or --ignore-lines",
                    page->name, row->line);
}

/* A lone cell of text is one, and so is any text that a blank line parts from the rows. What is not
 * is a ragged row, which reading will refuse. */
static bool is_title(const struct entry *entry, const struct entry *row)
{
    bool stands_apart = false;
    for (const struct entry *above = entry; above < row; above++)
        stands_apart |= !is_beside(above, above + 1);
    bool is_lone = entry->words == 1 && entry->gaps + 1 == entry->width;
    return entry->words > 0 && (stands_apart || is_lone);
}

static bool settle_rows(const struct page *page, const struct entry *row)
{
    const struct entry *rest = page->top;
    /* Chemists put a remark of any kind below the count. */
    rest += rest < row && rest->line == 2 && page->layout->claimed_rows != UNKNOWN;
    while (rest < row && is_title(rest, row))
        rest++;
    if (page->hints->header == HEADER_DETECT &&
        !(check_short_header(page, row) && check_first_row(page, row)))
        return false;
    announce(page, page->top, rest, "a title");
    if (rest > page->top)
        page->layout->first_line = rest[-1].last_line + 1;
    return true;
}

/* ---- Either ---- */

static bool settle(const struct page *page, const struct entry *row)
{
    struct layout *layout = page->layout;
    enum header wish = page->hints->header;
    if (wish == HEADER_ABSENT)
        return settle_rows(page, row);
    const struct entry *header = find_header(page);
    if (header != NULL)
        return settle_header(page, header);
    if (row->counts_up && row->starts_empty)
        return settle_header(page, row);
    if (has_short_header(page, row) && row->starts_labelled) {
        layout->lacks_first_name = true;
        return settle_header(page, row - 1);
    }
    if (row->words == 0)
        layout->header_line = comments_find_header(page->table, page->dialect, page->hints,
                                                   row->line, &layout->header_delimiter);
    return wish == HEADER_PRESENT && layout->header_line == 0 ? settle_header(page, row)
                                                              : settle_rows(page, row);
}

/* ---- Tables of words ---- */

static bool is_by_number(const struct hints *hints)
{
    return hints->columns[strspn(hints->columns, "0123456789, ")] == '\0';
}

/* Whether the record has a cell for each name of the list. */
static bool has_names(const struct records *records, const char *list)
{
    char *words = must(strdup(list));
    bool has_all = true;
    for (char *rest = words; has_all && rest != NULL;) {
        const char *word = columns_next_word(&rest);
        has_all = word[strspn(word, "0123456789")] == '\0';
        for (size_t column = 0; !has_all && column < records->count; column++)
            has_all = strcasecmp(records_cell(records, column), word) == 0;
    }
    free(words);
    return has_all;
}

/* A spreadsheet pads a title to the table's width. */
static bool is_padded_title(const struct records *records)
{
    size_t empty = 1;
    while (empty < records->count && *records_cell(records, empty) == '\0')
        empty++;
    return records->count > 1 && empty == records->count;
}

/* Of the lines that have the table's width and are no titles, the first with the names that are
 * asked for; or else the first. */
static const struct entry *find_prose_header(const struct page *page)
{
    const struct entry *entry = page->top, *first = page->end;
    struct sample sample;
    sample_open(&sample, &page->table->input, page->dialect->delimiter, page->hints);
    for (; sample_next(&sample, HEAD); entry++) {
        bool has_all = has_names(&sample.records, page->hints->columns);
        bool is_named = has_all && !is_by_number(page->hints);
        if (entry->width != page->table->width || (is_padded_title(&sample.records) && !is_named))
            continue;
        if (has_all)
            break;
        first = first == page->end ? entry : first;
    }
    sample_close(&sample);
    return entry < page->end ? entry : first;
}

/* Among rows of words, only a column that is asked for by name shows that there is a header. */
static bool settle_prose(const struct page *page)
{
    const struct hints *hints = page->hints;
    if (hints->header == HEADER_DETECT && is_by_number(hints))
        return COMPLAIN(
            "%s: its first line could be a header or a row; give --header or --no-header",
            page->name);
    const struct entry *header =
        hints->header != HEADER_ABSENT ? find_prose_header(page) : page->end;
    if (header < page->end) {
        announce(page, page->top, header, "a title");
        page->layout->header_line = header->line;
        page->layout->first_line = header->last_line + 1;
    }
    return true;
}

bool layout_detect(struct layout *layout, const struct table *table, const struct dialect *dialect,
                   const struct hints *hints)
{
    struct outline outline;
    outline_draw(&outline, table, dialect, hints);
    *layout = (struct layout){
        .header_delimiter = dialect->delimiter, .first_line = 1, .claimed_rows = UNKNOWN};
    struct page page = {
        table, dialect, hints, table->input.name, outline.entries, outline.entries + outline.size,
        layout};
    if (hints->is_free_text)
        return settle_prose(&page);
    /* As in .pts, and the XYZ of chemists. */
    if (page.top < page.end && page.top->count != UNKNOWN && table->width >= AXES) {
        layout->claimed_rows = page.top->count;
        layout->first_line = page.top++->line + 1;
    }
    const struct entry *row = find(&page, LOOK_NOTHING);
    return row == page.end || settle(&page, row);
}
