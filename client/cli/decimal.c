#include "client/cli/decimal.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

/* Where %g has no exponent. Each fraction rounds up to its double, so comparisons are exact. */
static const double decades[] = {1e-4, 1e-3, 1e-2, 1e-1, 1e0, 1e1, 1e2,
                                 1e3,  1e4,  1e5,  1e6,  1e7, 1e8, 1e9};
#define FIRST_DECADE (-4)
#define LAST_DECADE 9

/* Writes value / 10^places. */
static char *write_fixed(char *text, uint64_t value, int places)
{
    char reversed[DECIMAL_SIZE];
    int count = 0;
    do
        reversed[count++] = (char)('0' + value % 10);
    while ((value /= 10) > 0 || count <= places);
    while (count > 0) {
        if (count == places)
            *text++ = '.';
        *text++ = reversed[--count];
    }
    return text;
}

char *decimal_unsigned(char *text, uint64_t value)
{
    return write_fixed(text, value, 0);
}

char *decimal_signed(char *text, int64_t value)
{
    if (value < 0)
        *text++ = '-';
    return decimal_unsigned(text, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

/* The integer nearest to value * 10^places, or the even one at a tie. The product is exact: it is a
 * 53-bit integer, times at most 5^20, over a power of 2. */
static uint64_t scale(double value, int places)
{
    int exponent;
    uint64_t mantissa = (uint64_t)(int64_t)(frexp(value, &exponent) * 0x1p53), fives = 1;
    for (int i = 0; i < places; i++)
        fives *= 5;
    int shift = DBL_MANT_DIG - exponent - places;
    __uint128_t product = (__uint128_t)mantissa * fives, half = (__uint128_t)1 << (shift - 1);
    return (uint64_t)((product + half - 1 + (product >> shift & 1)) >> shift);
}

char *decimal_real(char *text, knnd_type type, double value)
{
    int digits = type == KNND_F32 ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;
    if (!(value >= decades[0] && value < decades[LAST_DECADE - FIRST_DECADE]))
        return text + snprintf(text, DECIMAL_SIZE, "%.*g", digits, value);

    int decade = FIRST_DECADE;
    while (value >= decades[decade + 1 - FIRST_DECADE])
        decade++;
    int places = digits - 1 - decade;
    uint64_t scaled = scale(value, places);
    for (; places > 0 && scaled % 10 == 0; places--)
        scaled /= 10;
    return write_fixed(text, scaled, places);
}
