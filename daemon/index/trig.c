/* Taylor's series, each written as 1 + a (1 + b (1 + ...)) and summed from its small end. */
#include "daemon/index/trig.h"

#include <math.h>
#include <stdbool.h>
#include <sys/param.h>

#define SINE_TERMS 9     /* for up to 45 degrees */
#define ARCSINE_TERMS 24 /* for up to 1/2 */
#define FEW_TERMS 5      /* for up to this: */
#define SMALL 0x1p-6

void trig_sincos(double degrees, double *sine, double *cosine)
{
    degrees = fabs(degrees) > 360 ? fmod(degrees, 360) : degrees;
    double quarters = rint(degrees / 90), x = (degrees - 90 * quarters) * (M_PI / 180);
    double s = 1, c = 1;
    for (int n = 2 * SINE_TERMS; n > 0; n -= 2) {
        s = 1 - x * x * (1.0 / (n * (n + 1))) * s;
        c = 1 - x * x * (1.0 / (n * (n - 1))) * c;
    }
    const double turning[] = {x * s, c, -x * s, -c, x * s};
    *sine = turning[(int)quarters & 3];
    *cosine = turning[((int)quarters & 3) + 1];
}

/* Every term is positive, so however each step rounds, the sum cannot fall as x or the number of
 * terms rises. */
static inline double sum_terms(double x, int terms)
{
    double sum = 1;
    /* Unrolled, its divisions are done by the compiler. */
#pragma GCC unroll 24
    for (int n = 2 * terms; n > 0; n -= 2)
        sum = 1 + x * x * ((double)((n - 1) * (n - 1)) / (n * (n + 1))) * sum;
    return x * sum;
}

static double arcsine_series(double x)
{
    return x < SMALL ? sum_terms(x, FEW_TERMS) : sum_terms(x, ARCSINE_TERMS);
}

double trig_arcsine(double value)
{
    /* Neither half may round past the other. */
    bool is_low = value <= 0.5;
    double angle =
        is_low ? arcsine_series(value) : M_PI_2 - 2 * arcsine_series(sqrt((1 - value) / 2));
    return is_low ? MIN(angle, M_PI / 6) : MAX(angle, M_PI / 6);
}
