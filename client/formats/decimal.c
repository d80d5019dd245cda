#include "client/formats/decimal.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* 10^n is 5^n * 2^n, and up to this n the first fits in 63 bits. So 128 bits hold it times any
 * mantissa, and every conversion here rounds only once. */
#define MAX_PLACES 27
#define MAX_DIGITS 19

/* 5^n, for n up to MAX_PLACES. */
static uint64_t power_of_five(int n)
{
    static const uint64_t low[] = {1, 5, 25, 125, 625, 3125, 15625, 78125};
    static const uint64_t high[] = {1, 390625, 152587890625, 59604644775390625};
    return low[n % 8] * high[n / 8];
}

static uint64_t power_of_ten(int n)
{
    return power_of_five(n) << n;
}

/* ---- Writing ---- */

/* Writes the last `count` digits of a value. */
static char *write_digits(char *text, uint64_t value, int count)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    int left = count;
    for (; left >= 2; left -= 2, value /= 100)
        memcpy(text + left - 2, pairs + 2 * (value % 100), 2);
    if (left > 0)
        *text = (char)('0' + value % 10);
    return text + count;
}

char *decimal_unsigned(char *text, uint64_t value)
{
    int count = 1;
    for (uint64_t limit = 10; count <= MAX_DIGITS && value >= limit; limit *= 10)
        count++;
    return write_digits(text, value, count);
}

char *decimal_signed(char *text, int64_t value)
{
    if (value < 0)
        *text++ = '-';
    return decimal_unsigned(text, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

/* The integer nearest to mantissa * 2^exponent * 10^places, or the even one at a tie. */
static uint64_t scale(uint64_t mantissa, int exponent, int places)
{
    int shift = -exponent - places;
    __uint128_t product = (__uint128_t)mantissa * power_of_five(places);
    if (shift <= 0)
        return (uint64_t)(product << -shift);
    __uint128_t half = (__uint128_t)1 << (shift - 1);
    return (uint64_t)((product + half - 1 + (product >> shift & 1)) >> shift);
}

/* Writes the `digits` digits of `scaled`, of which the first is worth 10^decade. */
static char *write_scaled(char *text, uint64_t scaled, int digits, int decade)
{
    bool has_exponent = decade < -4;
    int whole = has_exponent ? 1 : decade + 1;
    char *end;
    if (whole > 0) {
        end = write_digits(text + 1, scaled, digits);
        memmove(text, text + 1, (size_t)whole);
        text[whole] = '.';
    } else {
        end = write_digits(text + 2, scaled, digits - whole);
        text[0] = '0';
        text[1] = '.';
    }
    while (end[-1] == '0')
        end--;
    end -= end[-1] == '.';
    if (!has_exponent)
        return end;
    *end++ = 'e';
    *end++ = '-';
    return write_digits(end, (uint64_t)-decade, 2);
}

/* Writes as %.*g does. */
static char *write_real(char *text, double value, int digits)
{
    double size = fabs(value);
    bool modest = size >= 1e-10 && size < (double)power_of_ten(digits - 1);
    if (!modest && size != 0)
        return text + snprintf(text, DECIMAL_SIZE, "%.*g", digits, value);
    if (signbit(value))
        *text++ = '-';
    if (size == 0)
        return decimal_unsigned(text, 0);

    int exponent;
    uint64_t mantissa = (uint64_t)(int64_t)(frexp(size, &exponent) * 0x1p53), scaled;
    /* 1233 / 4096 is log10(2), so this is the decade or the one below. */
    int decade = (exponent - 1) * 1233 >> 12;
    while ((scaled = scale(mantissa, exponent - DBL_MANT_DIG, digits - 1 - decade)) >=
           power_of_ten(digits))
        decade++;
    return write_scaled(text, scaled, digits, decade);
}

char *decimal_real(char *text, knnd_dtype type, double value)
{
    return write_real(text, value, type == KNND_F32 ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG);
}

char *decimal_shortest(char *text, knnd_dtype type, double value)
{
    bool narrow = type == KNND_F32;
    int most = narrow ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;
    for (int digits = narrow ? FLT_DIG : DBL_DIG; digits < most; digits++) {
        char *end = write_real(text, value, digits);
        double back;
        *end = '\0';
        if (decimal_parse(text, '.', &back) == NULL)
            back = strtod(text, NULL);
        if ((narrow ? (float)back : back) == value)
            return end;
    }
    return write_real(text, value, most);
}

/* ---- Reading ---- */

/* Appends digits to `number`, which may wrap. */
static const char *take_digits(const char *text, uint64_t *number)
{
    uint64_t sum = *number;
    for (unsigned digit; (digit = (unsigned)(*text - '0')) < 10; text++)
        sum = 10 * sum + digit;
    *number = sum;
    return text;
}

static double power_of_two(int n)
{
    uint64_t bits = (uint64_t)(n + DBL_MAX_EXP - 1) << (DBL_MANT_DIG - 1);
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

/* The double nearest to digits * 10^exponent. */
static double compose(uint64_t digits, int exponent)
{
    uint64_t fives = power_of_five(abs(exponent));
    if (digits >> DBL_MANT_DIG == 0 && fives >> DBL_MANT_DIG == 0) {
        double power = (double)(int64_t)fives * power_of_two(abs(exponent));
        return exponent < 0 ? (double)(int64_t)digits / power : (double)(int64_t)digits * power;
    }
    if (exponent >= 0 || digits == 0)
        return (double)((__uint128_t)digits * fives) * power_of_two(exponent);

    /* A quotient of 62 or 63 bits, of which the last tells whether anything was left over. */
    int shift = 62 + __builtin_clzll(digits) - __builtin_clzll(fives);
    __uint128_t dividend = (__uint128_t)digits << shift;
    uint64_t quotient = (uint64_t)(dividend / fives);
    quotient |= (uint64_t)dividend != quotient * fives;
    return (double)(int64_t)quotient * power_of_two(exponent - shift);
}

const char *decimal_parse(const char *text, char mark, double *value)
{
    bool negative = *text == '-';
    const char *first = text + (negative || *text == '+');
    uint64_t digits = 0;
    const char *end = take_digits(first, &digits);
    ptrdiff_t whole = end - first, places = 0, zeros = 0;
    if (*end == mark) {
        const char *fraction = end + 1;
        if (digits == 0 && whole <= 1) {
            for (zeros = whole; fraction[zeros - whole] == '0';)
                zeros++;
        }
        end = take_digits(fraction, &digits);
        places = end - fraction;
    }
    if (whole + places == 0 || whole + places - zeros > MAX_DIGITS)
        return NULL;

    ptrdiff_t exponent = -places;
    if (*end == 'e' || *end == 'E') {
        const char *sign = end + 1, *start = sign + (*sign == '-' || *sign == '+');
        uint64_t size = 0;
        end = take_digits(start, &size);
        if (end == start || end - start > 3)
            return NULL;
        exponent += *sign == '-' ? -(ptrdiff_t)size : (ptrdiff_t)size;
    }
    if (labs(exponent) > MAX_PLACES)
        return NULL;
    *value = copysign(compose(digits, (int)exponent), 1 - 2 * negative);
    return end;
}
