/* The reader of plain lines. Blank lines are rows too, so an id is a line's number from 0. */
#include <inttypes.h>

#include "base/text.h"
#include "client/formats/format.h"

static bool open_lines(struct table *table, const struct hints *hints)
{
    (void)hints;
    table->is_text = true;
    table_add_column(table)->content = CONTENT_TEXT;
    input_skip_bom(&table->input);
    return true;
}

static bool take_line(const char *name, uint64_t number, const char *line, size_t length,
                      struct text_rows *texts)
{
    if (memchr(line, '\0', length) != NULL)
        return COMPLAIN("%s, line %" PRIu64 ": it has a NUL, so the file is damaged or is not text",
                        name, number);
    if (!text_run_is_utf8(line, length))
        return COMPLAIN("%s, line %" PRIu64 ": it " NOT_UTF8, name, number);
    size_t start = 0, mark = strlen(BYTE_ORDER_MARK);
    if (strncmp(line, BYTE_ORDER_MARK, mark) == 0) /* joined files have one on later lines too */
        start = mark;
    start += strspn(line + start, " \t");
    while (length > start && (line[length - 1] == ' ' || line[length - 1] == '\t'))
        length--;
    buffer_add(&texts->text, line + start, length - start);
    text_rows_end(texts);
    return true;
}

static bool read_lines(struct table *table, const struct table_rows *to, size_t capacity,
                       size_t *rows)
{
    for (; *rows < capacity; ++*rows) {
        const char *line;
        size_t length;
        if (!input_line(&table->input, &line, &length))
            return false;
        if (line == NULL)
            break;
        if (!take_line(table->input.name, table->rows_read + *rows + 1, line, length, to->texts))
            return false;
    }
    return true;
}

const struct format lines_format = {.open = open_lines, .read = read_lines};
