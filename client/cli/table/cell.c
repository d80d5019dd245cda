#include "client/cli/table/cell.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

bool cell_is_failure(const char *text, size_t length)
{
    static const char *const failures[] = {"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",
                                           "#NUM!", "#NAME?",  "#NULL!"};
    for (size_t i = 0; i < sizeof failures / sizeof *failures; i++) {
        if (length >= strlen(failures[i]) && memcmp(text, failures[i], strlen(failures[i])) == 0)
            return true;
    }
    return false;
}

static bool is_marker(const char *text)
{
    static const char *const markers[] = {"NA", "N/A", "null", "None", "-", "--", "?"};
    for (size_t i = 0; i < sizeof markers / sizeof *markers; i++) {
        if (strcasecmp(text, markers[i]) == 0)
            return true;
    }
    return cell_is_failure(text, strlen(text));
}

/* Digits with separators, a unit sign or a typographic minus; not a date, a time or a name. */
static bool is_garbled(const char *text)
{
    static const char minus[] = "\u2212";
    if (strncmp(text, minus, strlen(minus)) == 0)
        return true;
    char *end;
    strtod(text, &end);
    size_t more = strspn(end, DIGITS ",. '%\u00a0\u202f\u00b0");
    bool exponent = more > 0 && (end[more] == 'e' || end[more] == 'E');
    if (exponent)
        more += 1 + strspn(end + more + 1, DIGITS "+-");
    return strpbrk(text, DIGITS) != NULL && more > 0 && end[more] == '\0';
}

/* The program stays in the C locale, so the decimal point is a point. */
enum cell cell_parse(const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    /* Hexadecimal is for identifiers. */
    if (end != text && end[strspn(end, " \t")] == '\0' && strpbrk(text, "xX") == NULL)
        return isfinite(*value) ? CELL_NUMBER : CELL_MISSING;
    *value = NAN;
    if (*text == '\0')
        return CELL_EMPTY;
    return is_marker(text) ? CELL_MISSING : is_garbled(text) ? CELL_GARBLED : CELL_TEXT;
}
