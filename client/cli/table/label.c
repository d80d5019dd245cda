#include "client/cli/table/label.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/table/cell.h"

const char label_missing[] = "is a missing id; every point needs one";
static const char not_whole[] = "is not a whole number, so it cannot be an id";
static const char too_large[] = "is beyond the range of an id, a signed 64-bit integer";
static const char rounded[] = "is a float that may have lost digits; save the ids as integers";

const char *label_from_unsigned(uint64_t value, int64_t *label)
{
    *label = (int64_t)(value & INT64_MAX);
    return value > INT64_MAX ? too_large : NULL;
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
static const char *notation_fault(const char *text)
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

const char *label_from_text(const char *text, int64_t *label)
{
    char *end;
    errno = 0;
    *label = strtoll(text, &end, 10);
    if (end != text && end[strspn(end, " \t")] == '\0')
        return errno == ERANGE ? too_large : NULL;

    double value;
    enum cell cell = cell_parse(text, &value);
    if (cell != CELL_NUMBER)
        return cell <= CELL_MISSING ? label_missing : not_whole;
    const char *fault = notation_fault(text);
    return fault != NULL ? fault : label_from_real(value, DBL_MANT_DIG, label);
}
