#include "client/formats/angle.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/decimal.h"

#define FIELDS 3
#define DIGITS "0123456789"
#define HOURS_IN_TURN 24

/* Takes the first of the tokens that the text starts with, and the spaces after it. */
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

/* Returns its letter, or NUL. */
static char take_hemisphere(const char **text)
{
    char letter = **text;
    return SKIP(text, "N", "S", "E", "W") ? letter : '\0';
}

/* Digits, and perhaps a fraction after either mark. An E after those is no exponent. */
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

/* Takes what may follow that field. Returns whether there was more than spaces. */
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

const char *angle_read(const char *text, const struct conversion *conversion, double *value)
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
