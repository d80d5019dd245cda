#include "client/formats/label.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const char label_missing[] = "is a missing id; every point needs one";
static const char not_whole[] = "is not a whole number, so it cannot be an id";
static const char too_large[] = "is beyond the range of an id, a signed 64-bit integer";
static const char rounded[] = "is a float that may have lost digits; save the ids as integers";

const char *label_from_integer(__int128_t value, int64_t *label)
{
    *label = (int64_t)value;
    return *label == value ? NULL : too_large;
}

const char *label_from_real(long double value, int bits, int64_t *label)
{
    *label = 0;
    if (isnan(value))
        return label_missing;
    if (fabsl(value) >= (long double)(INT64_C(1) << bits))
        return fabsl(value) > INT64_MAX ? too_large : rounded;
    *label = (int64_t)value;
    return *label == value ? NULL : not_whole;
}

/* pandas writes 12.0 and NumPy 1.200e+01, which spell out every digit. A spreadsheet's 1.23457E+11
 * does not. */
static const char *notation_error(const char *text)
{
    const char *point = strchr(text, '.'), *mark = strpbrk(text, "eE");
    const char *fraction = point != NULL ? point + 1 : "";
    long digits = (long)strspn(fraction, "0123456789");
    long exponent = mark != NULL ? strtol(mark + 1, NULL, 10) : 0;
    if (exponent > digits)
        return rounded;
    bool whole = exponent >= 0 && exponent + (long)strspn(fraction + exponent, "0") == digits;
    return whole ? NULL : not_whole;
}

const char *label_from_text(const char *text, struct notation notation, int64_t *label)
{
    char plain[MAX_NUMBER_LENGTH + 1], *end;
    double value;
    *label = 0;
    if (!cell_normalise(text, notation, plain))
        return cell_parse(text, notation, &value) <= CELL_MISSING ? label_missing : not_whole;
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
