/* From the top: any title, any header, any lines of units, and the rows. A header is words above
 * the columns of numbers. */
#include "client/cli/table/text/layout.h"

#include <inttypes.h>

#include "client/cli/table/text/outline.h"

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

static bool has_numbers(const struct entry *entry)
{
    return entry->fits && entry->numbers > 0;
}

/* Not "Points:,1000,,", which a spreadsheet may have padded to the width of a row. */
static bool is_surely_a_row(const struct entry *entry)
{
    return has_numbers(entry) && entry->words == 0 && entry->numbers > entry->gaps;
}

/* The first that passes the test, or the end. */
static const struct entry *find(const struct page *page, bool (*test)(const struct entry *))
{
    const struct entry *entry = page->top;
    while (entry < page->end && !test(entry))
        entry++;
    return entry;
}

static bool fits(const struct entry *entry)
{
    return entry->fits;
}

/* Or NULL. Below other lines, only one that names every column of numbers will do. */
static const struct entry *find_header(const struct page *page)
{
    const struct entry *header = NULL, *row = find(page, is_surely_a_row);
    if (row == page->end)
        row = find(page, has_numbers);
    for (const struct entry *entry = page->top; entry < row; entry++) {
        bool is_complete = header != NULL && header->gaps == 0;
        if (is_complete && (has_numbers(entry) || row == page->end))
            break;
        if (entry->fits && entry->numbers == 0 && entry->words > 0 &&
            (entry->gaps == 0 || entry == find(page, fits)) &&
            !(entry->annotates && (header != NULL || entry + 1 < row)))
            header = entry;
    }
    return header;
}

static void announce(const struct page *page, const struct entry *first, const struct entry *end,
                     const char *what)
{
    if (first == end)
        return;
    if (first->line == end[-1].last_line)
        say("%s: passing over line %" PRIu64 ", as %s", page->name, first->line, what);
    else
        say("%s: passing over lines %" PRIu64 " to %" PRIu64 ", as %s", page->name, first->line,
            end[-1].last_line, what);
}

static bool settle_header(const struct page *page, const struct entry *header)
{
    const struct entry *rival = header > page->top ? header - 1 : NULL;
    if (rival != NULL && rival->fits && rival->gaps == 0 && !rival->annotates &&
        is_beside(rival, header))
        return COMPLAIN("%s: line %" PRIu64 " or line %" PRIu64 " could be the header; name the "
                        "other by --ignore-lines",
                        page->name, rival->line, header->line);
    const struct entry *row = header + 1;
    while (row < page->end && row->annotates && (row->fits || row->numbers == 0))
        row++;
    announce(page, page->top, header, "a title");
    announce(page, header + 1, row, "part of the header");
    page->layout->header_line = header->line;
    page->layout->first_line = row[-1].last_line + 1;
    return true;
}

/* ---- Without a plain header ---- */

static bool is_r_header(const struct entry *entry, const struct entry *row)
{
    return entry->width + 1 == row->width && entry->words == entry->width && row->starts_labelled &&
           is_beside(entry, row);
}

/* Or else it is a ragged row, which reading will refuse. */
static bool is_title(const struct entry *entry, const struct entry *row)
{
    bool stands_apart = false;
    for (const struct entry *above = entry; above < row; above++)
        stands_apart |= !is_beside(above, above + 1);
    return entry->words > 0 &&
           (stands_apart || (entry->words == 1 && entry->gaps + 1 == entry->width));
}

static bool check_decimal_commas(const struct page *page, const struct entry *row)
{
    const struct dialect *dialect = page->dialect;
    if (row == page->top || !is_beside(row - 1, row) || row[-1].words != 1 || row->numbers != 2 ||
        dialect->width != 2 || dialect->delimiter != ',' || dialect->has_fractions ||
        page->hints->delimiter != '\0' || page->hints->decimal != '\0')
        return true;
    return COMPLAIN("%s, line %" PRIu64 ": if it names one column, give --decimal comma; if it is "
                    "a title above two, give --ignore-lines %" PRIu64,
                    page->name, row[-1].line, row[-1].line);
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

static bool has_commented_header(const struct page *page, const struct entry *row)
{
    bool has_room = row->line > 1 && (row == page->top || !is_beside(row - 1, row));
    return has_room && row->words == 0 &&
           outline_has_names_at(page->table, page->dialect, page->hints, row->line - 1);
}

static bool settle_rows(const struct page *page, const struct entry *row)
{
    struct layout *layout = page->layout;
    const struct entry *first = page->top;
    /* As in .pts and the XYZ of chemists. */
    if (first < row && first->count != UNKNOWN && row->width >= AXES)
        layout->claimed_rows = first++->count;
    const struct entry *rest = first;
    while (rest < row && is_title(rest, row))
        rest++;
    layout->first_line = rest->line;

    if (page->hints->header == HEADER_DETECT &&
        !(check_decimal_commas(page, row) && check_first_row(page, row)))
        return false;
    if (page->hints->header != HEADER_ABSENT && rest == row && has_commented_header(page, row))
        layout->header_line = row->line - 1;
    announce(page, first, rest, "a title");
    return true;
}

static bool settle(const struct page *page)
{
    const struct entry *row = find(page, fits);
    if (row == page->end)
        return true;
    enum header wish = page->hints->header;
    if (wish == HEADER_ABSENT)
        return settle_rows(page, row);

    const struct entry *header = find_header(page);
    if (header == NULL && row > page->top && is_r_header(row - 1, row)) {
        header = row - 1;
        page->layout->lacks_first_name = true;
    }
    if (header == NULL && ((row->counts_up && row->starts_empty) ||
                           (wish == HEADER_PRESENT && !has_commented_header(page, row))))
        header = row;
    return header != NULL ? settle_header(page, header) : settle_rows(page, row);
}

bool layout_detect(struct layout *layout, const struct table *table, const struct dialect *dialect,
                   const struct hints *hints)
{
    struct outline outline;
    outline_draw(&outline, table, dialect, hints);
    *layout = (struct layout){.first_line = 1, .claimed_rows = UNKNOWN};
    const struct page page = {
        table, dialect, hints, table->input.name, outline.entries, outline.entries + outline.size,
        layout};
    return settle(&page);
}
