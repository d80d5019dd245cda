/* Parses a cell that holds a whole vector: a list such as [1.0, 0.0], or a point in WKT. */
#include <ctype.h>
#include <math.h>

#include "client/formats/decimal.h"
#include "client/formats/text/csv.h"

#define SPACES " \t\n"
#define OPENERS "[({"
#define CLOSERS "])}"
#define VALUE_ENDS SPACES CLOSERS ",;"
#define WGS84 4326

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static bool skip_word(const char **text, const char *word)
{
    bool found = strncasecmp(*text, word, strlen(word)) == 0;
    *text = found ? skip_spaces(*text + strlen(word)) : *text;
    return found;
}

/* Consumes the WKT before a point's bracket. If the text is no point, consumes nothing and returns
 * false. */
static bool take_point_tag(const char **text, bool *is_geographic, bool *has_measure)
{
    const char *at = *text;
    if (skip_word(&at, "SRID=")) {
        char *end;
        *is_geographic = strtol(at, &end, 10) == WGS84;
        at = end + (*end == ';');
    }
    if (!skip_word(&at, "POINT"))
        return false;
    skip_word(&at, "Z");
    *has_measure = skip_word(&at, "M");
    bool found = *at == '(' || strcasecmp(at, "EMPTY") == 0;
    *text = found ? at : *text;
    return found;
}

/* Returns the matching bracket, or NUL if `opener` is no bracket. */
static char closer_of(char opener)
{
    const char *found = strchr(OPENERS, opener);
    return (char)(found != NULL ? CLOSERS[found - OPENERS] : '\0');
}

/* Consumes a separator and returns it: a comma, a semicolon, or else a space. */
static char take_separator(const char **text)
{
    char mark = *(*text = skip_spaces(*text));
    if (mark != ',' && mark != ';')
        return ' ';
    *text = skip_spaces(*text + 1);
    return mark;
}

/* Whether a number has a plus or a leading zero, as in 05 40 59.0 +12 27 30 but in no list. */
static bool is_padded(const char *number)
{
    return *number == '+' ||
           (number[*number == '-'] == '0' && isdigit((unsigned char)number[1 + (*number == '-')]));
}

/* NumPy 2 prints the values of a list with their type, as np.float64(0.5). Consumes that much of
 * one, up to the number, and returns whether it is there. */
static bool take_numpy_type(const char **text)
{
    static const char *const types[] = {"np.float", "np.int", "np.uint"};
    for (size_t i = 0; **text == 'n' && i < sizeof types / sizeof *types; i++) {
        if (strncmp(*text, types[i], strlen(types[i])) != 0)
            continue;
        const char *bits = *text + strlen(types[i]), *end = bits + strspn(bits, "0123456789");
        bool found = end > bits && *end == '(';
        *text = found ? end + 1 : *text;
        return found;
    }
    return false;
}

/* Whether the first closing bracket, but for those of NumPy's types, ends the text. */
static bool closes_at_end(const char *text, char closer)
{
    for (; *text != closer; text++) {
        if (take_numpy_type(&text))
            text += strcspn(text, ")");
        if (*text == '\0')
            return false;
    }
    return text[1] == '\0';
}

static bool take_value(const char **text, double *value, bool *is_rounded)
{
    bool has_type = take_numpy_type(text);
    const char *end = decimal_parse(*text, '.', value);
    size_t length = end != NULL ? (size_t)(end - *text) : 0;
    if (end == NULL || strchr(VALUE_ENDS, *end) == NULL || fabs(*value) >= EXACT_INTEGERS) {
        char cell[MAX_NUMBER_LENGTH + 1];
        length = strcspn(*text, VALUE_ENDS);
        if (length == 0 || length > MAX_NUMBER_LENGTH)
            return false;
        *(char *)mempcpy(cell, *text, length) = '\0';
        enum cell kind = cell_parse(cell, PLAIN_NOTATION, value);
        if (kind != CELL_NUMBER && kind != CELL_MISSING)
            return false;
        *is_rounded |= cell_rounds(cell, PLAIN_NOTATION, *value);
    }
    *text += length;
    return !has_type || (**text == ')' && strchr(VALUE_ENDS, *++*text) != NULL);
}

bool vector_cell_detect(const char *text)
{
    bool unused = false, is_point = take_point_tag(&text, &unused, &unused);
    if (is_point && *text != '(')
        return true;
    /* With an earlier closing bracket, an unsplit row could pass for a vector. */
    char closer = closer_of(*text);
    if (closer == '\0' || !closes_at_end(text, closer))
        return false;
    text = skip_spaces(text + 1);
    double value;
    for (int i = 0; i < 2 && !is_point; i++) {
        if (!take_value(&text, &value, &unused))
            return false;
        take_separator(&text);
    }
    return true;
}

bool vector_cell_parse(const char *text, struct vector_cell *vector)
{
    bool has_measure = false;
    vector->values.size = 0;
    vector->is_geographic = vector->is_rounded = false;
    text = skip_spaces(text);
    vector->is_point = take_point_tag(&text, &vector->is_geographic, &has_measure);
    if (vector->is_point && *text != '(')
        return true;

    char closer = closer_of(*text), first = '\0';
    for (text = skip_spaces(text + (closer != '\0')); *text != closer;) {
        double value;
        if ((closer == '\0' && is_padded(text)) || !take_value(&text, &value, &vector->is_rounded))
            return false;
        buffer_add(&vector->values, &value, sizeof value);
        /* Two kinds of separator, as in [0,5 0,25], show that one is a decimal mark. */
        char separator = take_separator(&text);
        if (first == '\0')
            first = separator;
        else if (separator != first && *text != closer)
            return false;
    }
    size_t length = vector_cell_length(vector);
    if (vector->is_point && (length < 2 || length > 4))
        return false;
    if (vector->is_point && length > 2 && (has_measure || length == 4))
        vector->values.size -= sizeof(double);
    return closer == '\0' || *skip_spaces(text + 1) == '\0';
}
