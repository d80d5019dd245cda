/* Finds the header and the first row of delimited text. From the top, a file may have a count of
 * rows, a title, a header, lines of units, and the rows. A header is words above columns of
 * numbers. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "client/formats/columns.h"
#include "client/formats/text/csv.h"

/* ---- Classifying records ---- */

/* What a record has in the columns of numbers, angles and vectors. Later classes are more like a
 * row. */
enum row_class {
    ROW_RAGGED, /* it lacks a cell for each column, give or take an empty last one */
    ROW_RULE,   /* a line of dashes, of any width */
    ROW_EMPTY,
    ROW_UNITS,
    ROW_SOME_NAMES, /* words and gaps, as in a title that a spreadsheet padded */
    ROW_NAMES,
    ROW_SOME_NUMBERS, /* numbers among words, or among mostly gaps */
    ROW_NUMBERS,
};

struct record_info {
    uint64_t line, last_line;
    size_t width;
    size_t numbers, words, gaps; /* in the columns that decide its class; in all if it is ragged */
    uint64_t count;              /* its only cell, if that is an integer; or UNKNOWN */
    enum row_class class;
    bool starts_empty, starts_labelled; /* labelled: its first cell is text, or is quoted */
    bool names_coordinates;             /* it has a name such as x or lat */
    bool counts_up;                     /* 0,1,2..., as pandas names columns that have no names */
};

static bool is_known_unit(const char *text, size_t length)
{
    /* These are not all the units of column_names.txt: "miles" and "PC" are as likely to be
     * names. */
    static const char *const units[] = {"m",   "mm", "cm",  "km",  "ft",     "um",
                                        "px",  "s",  "d",   "yr",  "meters", "metres",
                                        "mag", "pc", "kpc", "Mpc", "Jy",     "mJy"};
    char word[16];
    snprintf(word, sizeof word, "%.*s", (int)length, text);
    const struct unit_def *unit = vocabulary_find_unit(word);
    if (unit != NULL && unit->kind == UNIT_ANGLE)
        return true;
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (strlen(units[i]) == length && strncmp(text, units[i], length) == 0)
            return true;
    }
    return false;
}

/* Whether the text is a unit such as m, (km/s) or [anything], but not n/d or lat/deg. */
static bool is_unit(const char *text)
{
    const char *first = text + (*text == '(');
    return *text == '[' || is_known_unit(first, strcspn(first, "/)"));
}

static bool is_horizontal_rule(const struct text_records *records)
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

static bool fits(const struct table *table, const struct text_records *records)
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

static struct record_info describe_record(const struct table *table,
                                          const struct text_records *records,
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
        return info; /* it counts as ragged */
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
    if (records->count == 1 && is_all_digits(first))
        info.count = strtoull(first, NULL, 10);
    return info;
}

/* ---- A header in a comment ---- */

enum header_match {
    HEADER_UNLIKELY,
    HEADER_PLAUSIBLE,
    HEADER_LIKELY
};

/* "ra (deg)" counts as one word, and "made by hand" does not. */
static bool is_one_word(const char *text)
{
    const char *space = strrchr(text, ' ');
    return space == NULL || !isalnum((unsigned char)space[1]);
}

static enum header_match match_header(const struct text_records *records,
                                      const struct dialect *dialect)
{
    if (records->count != dialect->width || records->error != NULL || records->is_empty ||
        is_horizontal_rule(records))
        return HEADER_UNLIKELY;
    bool are_words = true, names_coordinates = false;
    for (size_t column = 0; column < records->count; column++) {
        const char *text = records_cell(records, column);
        enum cell cell = cell_classify(text, dialect->notation);
        if (cell == CELL_TEXT ? infer_cell_type(text) != CONTENT_TEXT
                              : cell != CELL_EMPTY || column > 0)
            return HEADER_UNLIKELY;
        are_words &= is_one_word(text);
        names_coordinates |= is_one_word(text) && vocabulary_interpret(text).role != NO_ROLE;
    }
    return names_coordinates ? HEADER_LIKELY : are_words ? HEADER_PLAUSIBLE : HEADER_UNLIKELY;
}

/* Returns the line of a comment that has a name for each column, or 0. It must be just above the
 * first row, or have a name that only a coordinate would have. Sets the delimiter of those
 * names. */
static uint64_t find_comment_header(const struct table *table, const struct dialect *dialect,
                                    const struct hints *hints, uint64_t row_line, char *delimiter)
{
    /* NumPy writes the header as it is given, so its delimiter may differ from the rows'. */
    const char delimiters[] = {dialect->delimiter, ',', BLANKS};
    uint64_t line = 0;
    enum header_match best = HEADER_UNLIKELY;
    for (size_t i = 0; i < sizeof delimiters; i++) {
        struct text_sample sample;
        const struct text_records *records = &sample.records;
        sample_open(&sample, &table->input, delimiters[i], hints);
        while (records_next(&sample.records) && records->count > 0 && records->line < row_line) {
            enum header_match match =
                records->is_comment ? match_header(records, dialect) : HEADER_UNLIKELY;
            bool may_serve = match == HEADER_LIKELY || (i == 0 && records->line + 1 == row_line);
            if (may_serve && match > HEADER_UNLIKELY &&
                (match > best || (match == best && records->line > line))) {
                best = match;
                line = records->line;
                *delimiter = delimiters[i];
            }
        }
        sample_close(&sample);
    }
    return line;
}

/* ---- Searching the first records ---- */

struct layout_context {
    const struct table *table;
    const struct dialect *dialect;
    const struct hints *hints;
    const char *name;
    const struct record_info *top, *end;
    struct layout *layout;
};

static bool is_adjacent(const struct record_info *above, const struct record_info *below)
{
    return above->last_line + 1 == below->line;
}

/* Returns the first record of that class or a later one, or the end. */
static const struct record_info *find_first(const struct layout_context *context,
                                            enum row_class least)
{
    const struct record_info *info = context->top;
    while (info < context->end && info->class < least)
        info++;
    return info;
}

/* Tells the user that the records from `first` up to `end` are skipped. */
static void report_skipped(const struct layout_context *context, const struct record_info *first,
                           const struct record_info *end, const char *what)
{
    if (first >= end)
        return;
    if (first->line == end[-1].last_line)
        say("%s: passing over line %" PRIu64 ", as %s", context->name, first->line, what);
    else
        say("%s: passing over lines %" PRIu64 " to %" PRIu64 ", as %s", context->name, first->line,
            end[-1].last_line, what);
}

/* ---- With a header ---- */

/* Returns the header, or NULL: the last line of names above the numbers. The first line of the
 * right width needs only some names, and a file without numbers has its header first. */
static const struct record_info *find_header(const struct layout_context *context)
{
    const struct record_info *first = find_first(context, ROW_EMPTY),
                             *row = find_first(context, ROW_NUMBERS);
    if (row == context->end)
        row = find_first(context, ROW_SOME_NUMBERS);
    const struct record_info *header = NULL;
    for (const struct record_info *info = first; info < row; info++) {
        bool is_found = header != NULL && header->class == ROW_NAMES;
        if (is_found && (info->class == ROW_SOME_NUMBERS || row == context->end))
            break;
        bool is_partial = info->class == ROW_SOME_NAMES || info->class == ROW_UNITS;
        if (info->class == ROW_NAMES || (is_partial && info == first))
            header = info;
    }
    return header;
}

/* Whether the record above might be the true header, and `header` a damaged row. */
static bool could_be_header_too(const struct record_info *above, const struct record_info *header)
{
    return above->class >= ROW_NAMES && above->gaps == 0 && is_adjacent(above, header) &&
           (above->names_coordinates || !header->names_coordinates);
}

static bool resolve_header(const struct layout_context *context, const struct record_info *header)
{
    struct layout *layout = context->layout;
    if (header > context->top && could_be_header_too(header - 1, header))
        return COMPLAIN("%s: line %" PRIu64 " or line %" PRIu64 " could be the header; name the "
                        "other by --ignore-lines",
                        context->name, header[-1].line, header->line);
    const struct record_info *row = header + 1;
    for (; row < context->end && (row->class == ROW_UNITS || row->class == ROW_RULE); row++) {
        if (row->class == ROW_UNITS)
            layout->units_line = row->line;
    }
    report_skipped(context, context->top, header, "a title");
    report_skipped(context, header + 1, row, "part of the header");
    layout->header_line = header->line;
    layout->first_line = row[-1].last_line + 1;
    return true;
}

/* ---- Without a header ---- */

/* Whether the line just above the row is words, one fewer than it has cells. */
static bool has_short_header(const struct layout_context *context, const struct record_info *row)
{
    return row > context->top && context->layout->claimed_rows == UNKNOWN &&
           is_adjacent(row - 1, row) && row[-1].class == ROW_RAGGED &&
           row[-1].width + 1 == row->width && row[-1].words == row[-1].width;
}

static bool check_short_header(const struct layout_context *context, const struct record_info *row)
{
    if (!has_short_header(context, row))
        return true;
    const struct dialect *dialect = context->dialect;
    uint64_t line = row[-1].line;
    if (row->width > 2)
        return COMPLAIN("%s, line %" PRIu64 ": it has a cell fewer than the rows; give "
                        "--ignore-lines %" PRIu64
                        ", and if they start with their number, --columns",
                        context->name, line, line);
    bool is_specified = context->hints->delimiter != '\0' || context->hints->decimal != '\0';
    return is_specified || dialect->delimiter != ',' || dialect->has_fractions ||
           COMPLAIN("%s, line %" PRIu64 ": if it names one column, give --decimal comma; if it is "
                    "a title above two, give --ignore-lines %" PRIu64,
                    context->name, line, line);
}

static bool check_first_row(const struct layout_context *context, const struct record_info *row)
{
    if (row->counts_up && row + 1 < context->end)
        say("%s, line %" PRIu64 ": taking it as a point; if it numbers the columns, give --header",
            context->name, row->line);
    return row->words == 0 || row->numbers == 0 ||
           COMPLAIN("%s, line %" PRIu64 ": it has both text and numbers above columns of numbers; "
                    "say what it is, by --header, --no-header or --ignore-lines",
                    context->name, row->line);
}

/* A title is a lone cell of text, or any text that a blank line separates from the rows. Anything
 * else is a ragged row, which reading will refuse. */
static bool is_title(const struct record_info *info, const struct record_info *row)
{
    bool stands_apart = false;
    for (const struct record_info *above = info; above < row; above++)
        stands_apart |= !is_adjacent(above, above + 1);
    bool is_lone = info->words == 1 && info->gaps + 1 == info->width;
    return info->words > 0 && (stands_apart || is_lone);
}

static bool resolve_rows(const struct layout_context *context, const struct record_info *row)
{
    const struct record_info *rest = context->top;
    /* A chemist's XYZ has a comment of any kind below the count. */
    rest += rest < row && rest->line == 2 && context->layout->claimed_rows != UNKNOWN;
    while (rest < row && is_title(rest, row))
        rest++;
    if (context->hints->header == HEADER_DETECT &&
        !(check_short_header(context, row) && check_first_row(context, row)))
        return false;
    report_skipped(context, context->top, rest, "a title");
    if (rest > context->top)
        context->layout->first_line = rest[-1].last_line + 1;
    return true;
}

/* ---- Deciding whether there is a header ---- */

static bool resolve_layout(const struct layout_context *context, const struct record_info *row)
{
    struct layout *layout = context->layout;
    enum header wanted = context->hints->header;
    if (wanted == HEADER_ABSENT)
        return resolve_rows(context, row);
    const struct record_info *header = find_header(context);
    if (header != NULL)
        return resolve_header(context, header);
    if (row->counts_up && row->starts_empty)
        return resolve_header(context, row);
    if (has_short_header(context, row) && row->starts_labelled) {
        layout->lacks_first_name = true;
        return resolve_header(context, row - 1);
    }
    if (row->words == 0)
        layout->header_line = find_comment_header(context->table, context->dialect, context->hints,
                                                  row->line, &layout->header_delimiter);
    return wanted == HEADER_PRESENT && layout->header_line == 0 ? resolve_header(context, row)
                                                                : resolve_rows(context, row);
}

/* ---- Tables of free text ---- */

static bool is_by_number(const struct hints *hints)
{
    return hints->columns[strspn(hints->columns, "0123456789, ")] == '\0';
}

/* Whether the record has a cell for each name of the list. */
static bool has_names(const struct text_records *records, const char *list)
{
    char *words = must(strdup(list));
    bool has_all = true;
    for (char *rest = words; has_all && rest != NULL;) {
        const char *word = columns_next_word(&rest);
        has_all = is_all_digits(word);
        for (size_t column = 0; !has_all && column < records->count; column++)
            has_all = strcasecmp(records_cell(records, column), word) == 0;
    }
    free(words);
    return has_all;
}

/* A spreadsheet pads a title to the table's width. */
static bool is_padded_title(const struct text_records *records)
{
    size_t empty = 1;
    while (empty < records->count && *records_cell(records, empty) == '\0')
        empty++;
    return records->count > 1 && empty == records->count;
}

/* Among the records of the table's width that are no titles, returns the first with the names that
 * were asked for, or else the first. */
static const struct record_info *find_free_text_header(const struct layout_context *context)
{
    const struct record_info *info = context->top, *first = context->end;
    struct text_sample sample;
    sample_open(&sample, &context->table->input, context->dialect->delimiter, context->hints);
    for (; sample_next(&sample, HEAD_RECORDS); info++) {
        bool has_all = has_names(&sample.records, context->hints->columns);
        bool is_named = has_all && !is_by_number(context->hints);
        if (info->width != context->table->width || (is_padded_title(&sample.records) && !is_named))
            continue;
        if (has_all)
            break;
        first = first == context->end ? info : first;
    }
    sample_close(&sample);
    return info < context->end ? info : first;
}

/* Among rows of words, only a column that is asked for by name shows that there is a header. */
static bool resolve_free_text(const struct layout_context *context)
{
    const struct hints *hints = context->hints;
    if (hints->header == HEADER_DETECT && is_by_number(hints))
        return COMPLAIN(
            "%s: its first line could be a header or a row; give --header or --no-header",
            context->name);
    const struct record_info *header =
        hints->header != HEADER_ABSENT ? find_free_text_header(context) : context->end;
    if (header < context->end) {
        report_skipped(context, context->top, header, "a title");
        context->layout->header_line = header->line;
        context->layout->first_line = header->last_line + 1;
    }
    return true;
}

bool layout_detect(struct layout *layout, const struct table *table, const struct dialect *dialect,
                   const struct hints *hints)
{
    struct record_info head[HEAD_RECORDS] = {0};
    struct text_sample sample;
    sample_open(&sample, &table->input, dialect->delimiter, hints);
    while (sample_next(&sample, HEAD_RECORDS))
        head[sample.seen - 1] = describe_record(table, &sample.records, dialect->notation);
    sample_close(&sample);

    *layout = (struct layout){
        .header_delimiter = dialect->delimiter, .first_line = 1, .claimed_rows = UNKNOWN};
    struct layout_context context = {
        table, dialect, hints, table->input.name, head, head + sample.seen, layout};
    if (hints->is_free_text)
        return resolve_free_text(&context);
    /* The first line may count the rows, as in .pts and a chemist's XYZ. */
    if (context.top < context.end && context.top->count != UNKNOWN && table->width >= AXES) {
        layout->claimed_rows = context.top->count;
        layout->first_line = context.top++->line + 1;
    }
    const struct record_info *row = find_first(&context, ROW_EMPTY);
    return row == context.end || resolve_layout(&context, row);
}
