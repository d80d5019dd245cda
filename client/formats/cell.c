#include "client/formats/cell.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "client/formats/decimal.h"

/* ---- Numbers ---- */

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

/* Copies a run of digits, and returns its length. */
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

/* Normalises the number that the text starts with. Returns what follows it, or NULL if there is
 * none. */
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

/* Whether the text was meant as a number, and is not a date, a time or a name. */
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

/* Parses by strtod(), which is safe as the program stays in the C locale. Hexadecimal is refused:
 * it is for identifiers. */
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

/* ---- Labels ---- */

const char label_missing[] = "is a missing id; every point needs one";
static const char not_whole[] = "is not a whole number, so it cannot be an id";
static const char too_large[] = "is beyond the range of an id, a signed 64-bit integer";
static const char rounded[] = "is a float that may have lost digits; save the ids as integers";

const char *label_from_integer(__int128_t value, int64_t *label)
{
    *label = (int64_t)value;
    return *label == value ? NULL : too_large;
}

const char *label_from_real(long double value, int mantissa_bits, int64_t *label)
{
    *label = 0;
    if (isnan(value))
        return label_missing;
    if (fabsl(value) >= (long double)(INT64_C(1) << mantissa_bits))
        return fabsl(value) > INT64_MAX ? too_large : rounded;
    *label = (int64_t)value;
    return *label == value ? NULL : not_whole;
}

/* Checks that a float spells out every digit of an integer, as pandas' 12.0 and NumPy's 1.200e+01
 * do, and a spreadsheet's 1.23457E+11 does not. */
static const char *notation_error(const char *text)
{
    const char *point = strchr(text, '.'), *mark = strpbrk(text, "eE");
    const char *fraction = point != NULL ? point + 1 : "";
    long digits = (long)strspn(fraction, DIGITS);
    long exponent = mark != NULL ? strtol(mark + 1, NULL, 10) : 0;
    if (exponent > digits)
        return rounded;
    bool whole = exponent >= 0 && exponent + (long)strspn(fraction + exponent, "0") == digits;
    return whole ? NULL : not_whole;
}

const char *label_from_text(const char *text, struct notation notation, int64_t *label)
{
    char plain[MAX_NUMBER_LENGTH + 1], *end;
    *label = 0;
    if (!cell_normalise(text, notation, plain))
        return cell_classify(text, notation) <= CELL_MISSING ? label_missing : not_whole;
    errno = 0;
    *label = strtoll(plain, &end, 10);
    if (*end == '\0')
        return errno == ERANGE ? too_large : NULL;
    const char *error = notation_error(plain);
    return error != NULL ? error : label_from_real(strtod(plain, NULL), DBL_MANT_DIG, label);
}

const char *label_error_for_match(const char *error)
{
    return error == label_missing ? "is missing, but a match needs an integer in every column"
           : error == not_whole   ? "is not an integer, and only those can be matched"
           : error == too_large
               ? "is beyond the range of a signed 64-bit integer; save hashes as signed"
               : "is a float that may have lost digits; save it as an integer";
}

/* ---- Angles ---- */

#define FIELDS 3 /* degrees or hours, minutes and seconds */
#define HOURS_IN_TURN 24

/* Skips the first of the tokens that the text starts with, and the spaces after it. */
static bool skip_any(const char **text, const char *const *tokens)
{
    for (; *tokens != NULL; tokens++) {
        if (strncmp(*text, *tokens, strlen(*tokens)) == 0) {
            *text += strlen(*tokens);
            *text += strspn(*text, " ");
            return true;
        }
    }
    return false;
}

#define SKIP(text, ...) skip_any(text, (const char *const[]){__VA_ARGS__, NULL})

/* Consumes N, S, E or W and returns it, or returns NUL. */
static char take_hemisphere(const char **text)
{
    char letter = **text;
    return SKIP(text, "N", "S", "E", "W") ? letter : '\0';
}

/* Consumes digits, and perhaps a fraction after a point or a comma. An E after those is a
 * hemisphere, not an exponent. */
static bool take_number(const char **text, double *value, bool *has_fraction)
{
    char plain[DECIMAL_SIZE];
    size_t whole = strspn(*text, DIGITS), length = whole;
    *has_fraction = (*text)[whole] == '.' || (*text)[whole] == ',';
    if (*has_fraction)
        length += 1 + strspn(*text + whole + 1, DIGITS);
    if (whole == 0 || whole > 3 || length >= sizeof plain)
        return false;
    *(char *)mempcpy(plain, *text, length) = '\0';
    if (*has_fraction)
        plain[whole] = '.';
    if (decimal_parse(plain, '.', value) == NULL)
        *value = strtod(plain, NULL);
    *text += length;
    *text += strspn(*text, " ");
    return true;
}

/* Consumes the colon or the unit mark after a field. Returns whether there was one. */
static bool take_mark(const char **text, unsigned field, enum angle_base *base)
{
    if (field + 1 < FIELDS && **text == ':' && isdigit((unsigned char)(*text)[1]))
        return SKIP(text, ":");
    if (field > 0)
        return field == 1 ? SKIP(text, "m", "'", "′", "’") : SKIP(text, "s", "\"", "''", "″", "”");
    *base = SKIP(text, "h") ? BASE_HOURS : SKIP(text, "°", "º", "d") ? BASE_DEGREES : BASE_UNKNOWN;
    return *base != BASE_UNKNOWN;
}

bool angle_parse(const char *text, struct angle *angle)
{
    *angle = (struct angle){0};
    text += strspn(text, " ");
    char hemisphere = take_hemisphere(&text);
    bool is_negative = SKIP(&text, "-", "−");
    bool is_signed = is_negative || SKIP(&text, "+");

    /* A sum of the smallest field's units is exact, but for its fraction. */
    double sum = 0, divisor = 1, number;
    unsigned fields = 0;
    bool has_fraction = false, has_marks = false, is_valid = true;
    while (fields < FIELDS && !has_fraction && take_number(&text, &number, &has_fraction)) {
        is_valid &= fields == 0 || number <= 60; /* rounding makes 59.99 into 60.0 */
        sum = 60 * sum + number;
        divisor *= fields > 0 ? 60 : 1;
        has_marks |= take_mark(&text, fields++, &angle->base);
    }
    if (hemisphere == '\0')
        hemisphere = take_hemisphere(&text);

    if (hemisphere != '\0') {
        is_valid &= !is_negative;
        is_negative = hemisphere == 'S' || hemisphere == 'W';
        angle->role = hemisphere == 'N' || hemisphere == 'S' ? LATITUDE : LONGITUDE;
        angle->base = angle->base == BASE_HOURS ? BASE_HOURS : BASE_DEGREES;
    } else if (angle->base == BASE_HOURS) {
        angle->role = LONGITUDE;
    }
    angle->value = !is_valid ? NAN : is_negative ? -sum / divisor : sum / divisor;
    angle->is_declination = is_signed && (fields == FIELDS || angle->base == BASE_DEGREES);
    angle->is_marked = fields > 1 || has_marks || hemisphere != '\0';
    angle->is_distinct = fields == FIELDS || (fields > 1 && has_marks) ||
                         (hemisphere != '\0' && (has_marks || has_fraction || fields > 1));
    return fields > 0 && *text == '\0';
}

const char not_an_angle[] = "is not a number";

const char *angle_read(const char *text, const struct unit_conversion *conversion, double *value)
{
    struct angle angle;
    if (conversion->role == NO_ROLE || !angle_parse(text, &angle) || !angle.is_marked)
        return not_an_angle;
    enum angle_base base = angle.base != BASE_UNKNOWN ? angle.base : conversion->base;
    *value = (base == BASE_HOURS ? DEGREES_IN_HOUR : 1) * angle.value * conversion->degree;
    if (isnan(angle.value))
        return "is no angle: it has over 60 minutes or seconds, or a sign beside its hemisphere";
    if (angle.role == LATITUDE && conversion->role == LONGITUDE)
        return "is a latitude, in the place of the longitude; --columns gives their order";
    if (angle.role == LONGITUDE && conversion->role == LATITUDE)
        return "is a longitude, in the place of the latitude; --columns gives their order";
    if (base == BASE_UNKNOWN)
        return "could be in hours or degrees; give --column-units hours,deg or --column-units deg";
    if (base == BASE_HOURS && fabs(angle.value) > HOURS_IN_TURN)
        return TOO_MANY_HOURS;
    return NULL;
}

/* ---- Writing ---- */

void cell_write_number(struct buffer *line, const char *text)
{
    buffer_add(line, ",", 1);
    buffer_add(line, text, strlen(text));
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

void cell_write_text(struct buffer *line, const char *text)
{
    size_t length = strlen(text);
    bool quoted = text[strcspn(text, "\",;\t\r\n")] != '\0' ||
                  (length > 0 && (text[0] == ' ' || text[length - 1] == ' '));
    char *end = buffer_reserve(line, 2 * length + sizeof ",\"'\"");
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
    line->size = (size_t)(end - line->bytes);
}
