#include "daemon/index/space.h"

#include <math.h>
#include <sys/param.h>

#include "daemon/index/trig.h"

union value {
    uint64_t bits;
    float f32;
    double f64;
};

static uint64_t bits_of(enum scalar type, double value)
{
    union value stored = {0};
    if (type == SCALAR_F32)
        stored.f32 = (float)value;
    else
        stored.f64 = value;
    return stored.bits;
}

static double value_of(enum scalar type, uint64_t bits)
{
    const union value stored = {bits};
    return type == SCALAR_F32 ? stored.f32 : stored.f64;
}

/* Rounding can put opposite unit vectors a little more than 2 apart. A float32 root that is taken
 * in float64 still rounds rightly. */
static double distance_of(const struct key_converter *converter, double key)
{
    if (isinf(key))
        return key;
    switch (converter->metric) {
    case METRIC_EUCLIDEAN:
        return sqrt(key);
    case METRIC_COSINE:
        return MIN(key / 2, 2);
    case METRIC_SPHERE:
        return trig_arcsine(MIN(sqrt(key) / 2, 1)) / M_PI_2 * converter->half_turn;
    default:
        return key;
    }
}

/* But for rounding. */
static double key_of(const struct key_converter *converter, double distance)
{
    switch (converter->metric) {
    case METRIC_EUCLIDEAN:
        return distance * distance;
    case METRIC_COSINE:
        return 2 * distance;
    case METRIC_SPHERE:
        return pow(2 * sin(MIN(distance / converter->half_turn, 1) * M_PI_2), 2);
    default:
        return distance;
    }
}

void keys_to_distances(const struct key_converter *converter, void *distances, const void *keys,
                       size_t count)
{
    /* The usual cases have loops of their own, which vectorise. */
    if (converter->metric == METRIC_EUCLIDEAN && converter->type == SCALAR_F32) {
        for (size_t i = 0; i < count; i++)
            ((float *)distances)[i] = sqrtf(((const float *)keys)[i]);
    } else if (converter->metric == METRIC_EUCLIDEAN) {
        for (size_t i = 0; i < count; i++)
            ((double *)distances)[i] = sqrt(((const double *)keys)[i]);
    } else {
        for (size_t i = 0; i < count; i++)
            scalar_set(converter->type, distances, i,
                       distance_of(converter, scalar_get(converter->type, keys, i)));
    }
}

static bool reports_within(const struct key_converter *converter, uint64_t key, double radius)
{
    return scalar_round(converter->given_type,
                        distance_of(converter, value_of(converter->type, key))) <= radius;
}

/* A bisection that starts from a guess, with steps that double, because each query may have a
 * radius of its own. */
uint64_t largest_key_within(const struct key_converter *converter, double radius)
{
    radius = scalar_round(converter->given_type, fabs(radius)); /* -0 is a radius too */
    uint64_t within = 0, beyond = bits_of(converter->type, INFINITY);
    if (isinf(radius))
        return beyond - 1;
    uint64_t tried = MIN(bits_of(converter->type, key_of(converter, radius)), beyond - 1);
    for (uint64_t step = 1; beyond - within > 1; step = MIN(2 * step, beyond - within)) {
        if (reports_within(converter, tried, radius)) {
            within = tried;
            tried += MIN(step, (beyond - within) / 2);
        } else {
            beyond = tried;
            tried -= MIN(step, (beyond - within) / 2);
        }
    }
    return within;
}

uint64_t smallest_key_from(const struct key_converter *converter, double edge)
{
    uint64_t bits = bits_of(converter->given_type, fabs(edge));
    return bits == 0 ? 0
                     : largest_key_within(converter, value_of(converter->given_type, bits - 1)) + 1;
}
