#include "client/formats/kept.h"

#include "client/formats/cell.h"

void kept_add_number(struct kept *kept, const char *text, size_t length)
{
    buffer_add(&kept->text, ",", 1);
    buffer_add(&kept->text, text, length);
}

/* Quotes do not stop a spreadsheet from running these. An apostrophe does. */
static bool is_formula(const char *text)
{
    char first = text[strspn(text, " \t\r\n")];
    char plain[LONGEST_NUMBER + 1];
    return first != '\0' && strchr("=+-@", first) != NULL &&
           !(cell_respell(text, PLAIN_NOTATION, plain) && strcmp(plain, text) == 0);
}

void kept_add_text(struct kept *kept, const char *text)
{
    size_t length = strlen(text);
    bool quoted = text[strcspn(text, "\",;\t\r\n")] != '\0' ||
                  (length > 0 && (text[0] == ' ' || text[length - 1] == ' '));
    char *end = buffer_room(&kept->text, 2 * length + sizeof ",\"'\"");
    *end++ = ',';
    if (quoted)
        *end++ = '"';
    if (is_formula(text))
        *end++ = '\'';
    for (; *text != '\0'; *end++ = *text++) {
        if (*text == '"')
            *end++ = '"';
    }
    if (quoted)
        *end++ = '"';
    kept->text.size = (size_t)(end - kept->text.bytes);
}

void kept_end_row(struct kept *kept)
{
    buffer_add(&kept->ends, &kept->text.size, sizeof kept->text.size);
}

const char *kept_row(const struct kept *kept, size_t row, size_t *length)
{
    const size_t *ends = (const void *)kept->ends.bytes;
    size_t start = row > 0 ? ends[row - 1] : 0;
    *length = ends[row] - start;
    return kept->text.bytes + start;
}

void kept_empty(struct kept *kept)
{
    kept->text.size = kept->ends.size = 0;
}

void kept_free(struct kept *kept)
{
    free(kept->text.bytes);
    free(kept->ends.bytes);
}
