/* Even bins. The Python package has the same rule, so that every client gives the same counts. */
#include <math.h>
#include <sys/param.h>

#include "client/include/knnd.h"

#define LAST_EXACT 0x1p53 /* of the whole numbers */

static double nearest_whole(double value)
{
    return (double)(int64_t)(value + copysign(0.5, value));
}

/* The power of ten that makes whole numbers of both ends, or 0 if sums of those would be rounded.
 */
static double scale_for(double low, double high, uint32_t bins)
{
    double reach = MAX(MAX(fabs(low), fabs(high)), 1) * bins, scale = 1;
    while (reach * scale <= LAST_EXACT) {
        if (nearest_whole(low * scale) / scale == low &&
            nearest_whole(high * scale) / scale == high)
            return scale;
        scale *= 10;
    }
    return 0;
}

void knnd_even_edges(double low, double high, uint32_t bins, double *edges)
{
    double scale = bins > 1 && low <= high ? scale_for(low, high, bins) : 0;
    double first = scale > 0 ? nearest_whole(low * scale) : 0;
    double last = scale > 0 ? nearest_whole(high * scale) : 0;
    for (uint32_t i = 1; i < bins; i++) {
        double before = i, after = bins - i;
        /* With whole numbers, the division is the only rounding. */
        double edge = scale > 0 ? (first * after + last * before) / (scale * bins)
                                : low * (after / bins) + high * (before / bins);
        edges[i] = MIN(MAX(edge, i > 1 ? edges[i - 1] : low), high);
    }
    edges[0] = low;
    edges[bins] = high;
}
