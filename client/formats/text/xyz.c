/* Finds the position in a chemist's XYZ file. That has a count, a comment line, and for each atom
 * its type and then x, y and z. */
#include "client/formats/text/csv.h"

#define COMMENT_LINE 2
#define PROPERTIES "Properties="

/* Extended XYZ lists its fields in the comment line, each with a type and a number of columns, as
 * in Properties=id:I:1:species:S:1:pos:R:3. Returns the column of pos, or NO_COLUMN. */
static uint32_t find_listed_position(const char *comment)
{
    const char *field = strcasestr(comment, PROPERTIES);
    if (field == NULL)
        return NO_COLUMN;
    field += strlen(PROPERTIES);
    field += *field == '"';
    for (uint16_t column = 0;; field++) {
        if (strncasecmp(field, "pos:", strlen("pos:")) == 0)
            return column;
        const char *type = strchr(field, ':'), *count = type != NULL ? strchr(type + 1, ':') : NULL;
        if (count == NULL)
            return NO_COLUMN;
        char *end;
        column += (uint16_t)strtoul(count + 1, &end, 10);
        if (*(field = end) != ':')
            return NO_COLUMN;
    }
}

/* Copies the comment line. The caller frees it. */
static char *copy_comment(const struct input *input)
{
    struct input sample = input_sample(input);
    const char *line = NULL;
    size_t length = 0;
    for (int number = 1; number <= COMMENT_LINE; number++)
        input_line(&sample, &line, &length);
    return must(strndup(line != NULL ? line : "", length));
}

uint32_t xyz_find_position(const struct table *table, const struct dialect *dialect,
                           const struct hints *hints, const struct layout *layout)
{
    if (layout->claimed_rows == UNKNOWN)
        return NO_COLUMN;
    struct text_sample sample;
    sample_open(&sample, &table->input, dialect->delimiter, hints);
    records_skip_to(&sample.records, layout->first_line);
    /* A scan's .pts has a count too, but then its points at once. */
    bool has_comment = sample_next(&sample, 1) && sample.records.line > COMMENT_LINE;
    sample_close(&sample);
    if (!has_comment)
        return NO_COLUMN;
    char *comment = copy_comment(&table->input);
    uint32_t listed = find_listed_position(comment);
    /* Below a blank line, wider rows may be a scan's, with colours. */
    bool may_be_scan = comment[strspn(comment, " \t")] == '\0' && dialect->width > 1 + AXES;
    free(comment);
    const struct column *type = table->columns;
    bool has_type = type->content != CONTENT_NUMBERS || (type->is_integral && !may_be_scan);
    return listed != NO_COLUMN ? listed : has_type && dialect->width > AXES ? 1 : NO_COLUMN;
}
