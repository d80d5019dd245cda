/* Checks knn's decimal conversions against the C library's. */
#include <math.h>
#include <stdio.h>

#include "base/random.h"
#include "client/formats/decimal.h"
#include "tests/testing.h"

#define TRIALS 300000

static void check_written(knnd_dtype type, double value)
{
    char ours[DECIMAL_SIZE + 1], theirs[DECIMAL_SIZE];
    *decimal_real(ours, type, value) = '\0';
    snprintf(theirs, sizeof theirs, "%.*g", type == KNND_F32 ? 9 : 17, value);
    assert_string_equal(ours, theirs);
    *decimal_shortest(ours, type, value) = '\0';
    assert_true((type == KNND_F32 ? strtof(ours, NULL) : strtod(ours, NULL)) == value);
}

static void check_both_types(double value)
{
    check_written(KNND_F64, value);
    check_written(KNND_F32, (float)value);
}

static void test_reals_are_written_as_printf_does(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < TRIALS; i++) {
        /* Few bits make ties. */
        int64_t mantissa = (int64_t)random_next(&seed) >> random_next(&seed) % 64;
        check_both_types(ldexp((double)mantissa, (int)(random_next(&seed) % 140) - 110));
    }
    for (int decade = -14; decade <= 20; decade++) {
        double power = pow(10, decade);
        check_both_types(power);
        check_both_types(nextafter(power, 0));
        check_both_types(nextafterf((float)power, 0));
    }
    check_both_types(-0.0);
    check_both_types(INFINITY);
    check_both_types(-0x1.fffffffffffffp-1022);
}

static void test_integers_are_written_whole(void **state)
{
    (void)state;
    char text[DECIMAL_SIZE + 1];
    for (uint64_t power = 1, digits = 1; digits <= 20; power *= 10, digits++) {
        assert_int_equal(decimal_unsigned(text, power) - text, digits);
        *decimal_unsigned(text, power - 1) = '\0';
        assert_int_equal(strtoull(text, NULL, 10), power - 1);
    }
    *decimal_signed(text, INT64_MIN) = '\0';
    assert_string_equal(text, "-9223372036854775808");
}

/* Returns whether decimal_parse() accepted the text, and fails if it disagrees with strtod(). */
static bool check_parsed(const char *text)
{
    double ours, theirs = strtod(text, NULL);
    const char *end = decimal_parse(text, '.', &ours);
    if (end != NULL && (*end != '\0' || ours != theirs || signbit(ours) != signbit(theirs)))
        fail_msg("%s was read as %a", text, ours);
    return end != NULL;
}

static void test_numbers_are_read_as_strtod_does(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int i = 0; i < TRIALS; i++) {
        char text[64];
        double value = ldexp((double)(random_next(&seed) >> 11 | 1ULL << 52), -(i % 75));
        /* Halfway between two doubles, or as near as these digits come. */
        long double middle = ((long double)value + nextafter(value, INFINITY)) / 2;
        snprintf(text, sizeof text, "%.*Le", 15 + i % 4, i % 2 ? middle : -middle);
        assert_true(check_parsed(text));
        snprintf(text, sizeof text, "%.*f", i % 24, value);
        check_parsed(text);
        snprintf(text, sizeof text, "%llue%d", (unsigned long long)random_next(&seed) >> i % 64,
                 i % 61 - 30);
        check_parsed(text);
    }
    static const char *const taken[] = {"-0",
                                        "+.5",
                                        "5.",
                                        "0.000000000000000000000000000",
                                        "9007199254740993",
                                        "0.0001234567890123456789"};
    static const char *const left[] = {"", "-", ".", "1e", "1e+", "1e28", "18446744073709551616"};
    for (size_t i = 0; i < COUNT(taken); i++)
        assert_true(check_parsed(taken[i]));
    for (size_t i = 0; i < COUNT(left); i++)
        assert_false(check_parsed(left[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reals_are_written_as_printf_does),
        cmocka_unit_test(test_integers_are_written_whole),
        cmocka_unit_test(test_numbers_are_read_as_strtod_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
