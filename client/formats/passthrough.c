#include "client/formats/passthrough.h"

#include "client/formats/cell.h"

void passthrough_add_number(struct passthrough *kept, const char *text, size_t length)
{
    buffer_add(&kept->text, ",", 1);
    buffer_add(&kept->text, text, length);
}

/* Whether a spreadsheet would run the text as a formula. Quotes do not stop that; an apostrophe
 * does. */
static bool is_formula(const char *text)
{
    char first = text[strspn(text, " \t\r\n")];
    char plain[MAX_NUMBER_LENGTH + 1];
    return first != '\0' && strchr("=+-@", first) != NULL &&
           !(cell_normalise(text, PLAIN_NOTATION, plain) && strcmp(plain, text) == 0);
}

void passthrough_add_text(struct passthrough *kept, const char *text)
{
    size_t length = strlen(text);
    bool quoted = text[strcspn(text, "\",;\t\r\n")] != '\0' ||
                  (length > 0 && (text[0] == ' ' || text[length - 1] == ' '));
    char *end = buffer_reserve(&kept->text, 2 * length + sizeof ",\"'\"");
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

void passthrough_end_row(struct passthrough *kept)
{
    buffer_add(&kept->ends, &kept->text.size, sizeof kept->text.size);
}

const char *passthrough_row(const struct passthrough *kept, size_t row, size_t *length)
{
    const size_t *ends = (const void *)kept->ends.bytes;
    size_t start = row > 0 ? ends[row - 1] : 0;
    *length = ends[row] - start;
    return kept->text.bytes + start;
}

void passthrough_clear(struct passthrough *kept)
{
    kept->text.size = kept->ends.size = 0;
}

void passthrough_free(struct passthrough *kept)
{
    free(kept->text.bytes);
    free(kept->ends.bytes);
}
