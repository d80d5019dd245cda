/* How closely a bin_spec maps its edges to their numbers. */
#include "tests/testing.h"

#include <float.h>
#include <math.h>

#include "base/random.h"
#include "daemon/index/histogram.h"

static double edges[MAX_BINS + 1];

static void space_evenly(double low, double high, uint32_t bins)
{
    for (uint32_t i = 0; i <= bins; i++)
        edges[i] = low + (high - low) * ((double)i / bins);
}

static struct bin_spec bin_spec_for(enum scalar type, uint32_t bins)
{
    static uint64_t ordinals[MAX_BINS + SPARE_RESULTS];
    struct {
        struct histogram_query query;
        struct bin_spec bin_spec;
    } room = {0};
    histogram_add_bins(
        &(struct histogram_writer){&(struct space){.type = type}, &room.query, ordinals, 0}, 0,
        edges, bins);
    return room.bin_spec;
}

static double real_of(enum scalar type, uint64_t bits)
{
    union {
        float f32;
        double f64;
    } real;
    memcpy(&real, &bits, sizeof real);
    return scalar_get(type, &real, 0);
}

/* As a device would hold it, with or without denormals. */
static double held(enum scalar type, bool flushes, double value)
{
    value = scalar_round(type, value);
    return flushes && fabs(value) < (type == SCALAR_F32 ? FLT_MIN : DBL_MIN) ? 0 : value;
}

static void check_positions(enum scalar type, bool flushes, struct bin_spec bin_spec, uint32_t bins)
{
    double origin = held(type, flushes, real_of(type, bin_spec.origin));
    double scale = held(type, flushes, real_of(type, bin_spec.scale));
    double error_bound = real_of(type, bin_spec.error_bound);
    require(error_bound < 0.5);
    for (uint32_t i = 0; i <= bins; i++) {
        double offset = held(type, flushes, held(type, flushes, edges[i]) - origin);
        require(fabs(held(type, flushes, offset * scale) - i) <= error_bound);
    }
}

static void every_edge_is_within_the_error_bound(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (enum scalar type = SCALAR_F32; type <= SCALAR_F64; type++) {
        int least = type == SCALAR_F32 ? FLT_MIN_EXP : DBL_MIN_EXP;
        int digits = type == SCALAR_F32 ? FLT_MANT_DIG : DBL_MANT_DIG;
        unsigned even = 0, trials = 3000;
        for (unsigned trial = 0; trial < trials; trial++) {
            /* Near the denormals, near 1 and near overflow; and far from zero beside their width.
             */
            const int exponents[] = {least, -10, -least - 20};
            int exponent = exponents[trial % 3] + (int)random_below(&random, 20);
            double width = ldexp(1 + random_unit(&random), exponent);
            double low = ldexp(random_unit(&random) - 0.5, (int)random_below(&random, digits));
            uint32_t bins = 1 + (uint32_t)random_below(&random, MAX_BINS >> trial % 18);
            space_evenly(low * width, low * width + width, bins);
            struct bin_spec bin_spec = bin_spec_for(type, bins);
            even += bin_spec.scale != 0;
            for (int flushes = 0; bin_spec.scale != 0 && flushes < 2; flushes++)
                check_positions(type, flushes, bin_spec, bins);
        }
        assert_in_range(even, trials / 10, trials - trials / 10);
    }
}

static void usual_bins_are_even_and_others_are_not(void **state)
{
    (void)state;
    for (enum scalar type = SCALAR_F32; type <= SCALAR_F64; type++) {
        space_evenly(-90, 90, MAX_BINS);
        assert_true(bin_spec_for(type, MAX_BINS).scale != 0);
        space_evenly(0, 10, 10);
        edges[0] = -INFINITY;
        edges[10] = INFINITY;
        assert_true(bin_spec_for(type, 10).scale != 0);
        edges[5] = 5.5;
        assert_true(bin_spec_for(type, 10).scale == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_edge_is_within_the_error_bound),
        cmocka_unit_test(usual_bins_are_even_and_others_are_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
