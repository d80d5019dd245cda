#include "client/formats/cell.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "client/formats/decimal.h"

#define DIGITS "0123456789"

bool cell_is_formula_error(const char *text, size_t length)
{
    static const char *const errors[] = {"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",
                                         "#NUM!", "#NAME?",  "#NULL!"};
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        if (length >= strlen(errors[i]) && memcmp(text, errors[i], strlen(errors[i])) == 0)
            return true;
    }
    return false;
}

static bool is_marker(const char *text)
{
    static const char *const markers[] = {"NA", "N/A", "null", "None", "\\N", "-", "--", "?"};
    for (size_t i = 0; i < sizeof markers / sizeof *markers; i++) {
        if (strcasecmp(text, markers[i]) == 0)
            return true;
    }
    return cell_is_formula_error(text, strlen(text));
}

static bool skip(const char **text, const char *token)
{
    bool found = strncasecmp(*text, token, strlen(token)) == 0;
    *text += found ? strlen(token) : 0;
    return found;
}

static bool skip_separator(const char **text, char decimal)
{
    return skip(text, decimal == '.' ? "," : ".") || skip(text, " ") || skip(text, "'") ||
           skip(text, "\u00a0") || skip(text, "\u202f") || skip(text, "\u2019");
}

/* Returns how many. */
static size_t copy_digits(const char **text, char **plain)
{
    size_t count = strspn(*text, DIGITS);
    *plain = mempcpy(*plain, *text, count);
    *text += count;
    return count;
}

static size_t copy_whole_part(const char **text, struct notation notation, char **plain)
{
    bool may_lead = **text != '0';
    size_t count = copy_digits(text, plain);
    if (!notation.is_grouped || !may_lead || count < 1 || count > 3)
        return count;
    for (const char *next = *text;
         skip_separator(&next, notation.decimal) && strspn(next, DIGITS) == 3; *text = next)
        count += copy_digits(&next, plain);
    return count;
}

/* Fortran's D counts only after a fraction: 12D4 is more likely a name. */
static void copy_exponent(const char **text, bool has_fraction, char **plain)
{
    const char *mark = *text;
    if (*mark == '\0' || strchr(has_fraction ? "eEdD" : "eE", *mark) == NULL)
        return;
    size_t sign = mark[1] == '+' || mark[1] == '-', digits = strspn(mark + 1 + sign, DIGITS);
    if (digits == 0)
        return;
    *(*plain)++ = *mark == 'E' ? 'E' : 'e';
    *plain = mempcpy(*plain, mark + 1, sign + digits);
    *text += 1 + sign + digits;
}

/* Of the number that the text starts with. Returns what follows it, or NULL if there is none. */
static const char *normalise_number(const char *text, struct notation notation, char *plain)
{
    if (strnlen(text, MAX_NUMBER_LENGTH + 1) > MAX_NUMBER_LENGTH)
        return NULL;
    text += strspn(text, " \t");
    if (skip(&text, "-") || skip(&text, "\u2212"))
        *plain++ = '-';
    else if (skip(&text, "+"))
        *plain++ = '+';
    size_t digits = copy_whole_part(&text, notation, &plain);
    bool has_fraction = *text == notation.decimal;
    if (has_fraction) {
        *plain++ = '.';
        text++;
        digits += copy_digits(&text, &plain);
    }
    copy_exponent(&text, has_fraction, &plain);
    *plain = '\0';
    return digits > 0 ? text + strspn(text, " \t") : NULL;
}

bool cell_normalise(const char *text, struct notation notation, char plain[MAX_NUMBER_LENGTH + 1])
{
    const char *rest = normalise_number(text, notation, plain);
    return rest != NULL && *rest == '\0';
}

bool cell_rounds(const char *text, struct notation notation, double value)
{
    char plain[MAX_NUMBER_LENGTH + 1], held[MAX_NUMBER_LENGTH + 1];
    if (!(fabs(value) >= EXACT_INTEGERS) || !cell_normalise(text, notation, plain) ||
        strpbrk(plain, "eE") != NULL)
        return false;
    snprintf(held, sizeof held, "%.0f", fabs(value));
    plain[strcspn(plain, ".")] = '\0';
    return strcmp(held, plain + strspn(plain, "+-0")) != 0;
}

/* Not a date, a time or a name. */
static bool is_malformed(const char *text)
{
    bool bracketed = skip(&text, "(");
    for (const char *mark = ".,"; *mark != '\0'; mark++) {
        char plain[MAX_NUMBER_LENGTH + 1];
        const char *rest = normalise_number(text, (struct notation){*mark, true}, plain);
        if (rest == NULL || (bracketed && !skip(&rest, ")")))
            continue;
        /* What is not UTF-8 may be a code page's degree sign, or its space between thousands. */
        if (*rest == '\0' || (*rest & 0x80 && !text_is_utf8(rest)) ||
            ((skip(&rest, "%") || skip(&rest, "\u00b0") || skip(&rest, "-")) && *rest == '\0'))
            return true;
    }
    return false;
}

/* The program stays in the C locale. Hexadecimal is for identifiers. */
static bool parse_plain(const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    return end != text && *end == '\0' && strpbrk(text, "xX(") == NULL;
}

static enum cell parse_unusual(const char *text, struct notation notation, double *value)
{
    char plain[MAX_NUMBER_LENGTH + 1];
    if (cell_normalise(text, notation, plain)) {
        if (decimal_parse(plain, '.', value) == NULL)
            *value = strtod(plain, NULL);
        return isfinite(*value) ? CELL_NUMBER : CELL_MISSING;
    }
    if (parse_plain(text, value) && !isfinite(*value))
        return CELL_MISSING;
    *value = NAN;
    if (*text == '\0')
        return CELL_EMPTY;
    return is_marker(text) ? CELL_MISSING : is_malformed(text) ? CELL_MALFORMED : CELL_TEXT;
}

enum cell cell_parse(const char *text, struct notation notation, double *value)
{
    const char *end = decimal_parse(text, notation.decimal, value);
    return end != NULL && *end == '\0' ? CELL_NUMBER : parse_unusual(text, notation, value);
}
