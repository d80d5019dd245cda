/* What an int8 product says of a key. docs/exactness.md derives it.
 *
 * A row, centred and scaled, is `scale` times its codes, give or take a vector no longer than
 * `error`. A row that is too large for these sums has an error of NaN, and passes every test.
 *
 * Defines: those of search.h. */
#ifndef KERNELS_FLAT_MARGIN_H
#define KERNELS_FLAT_MARGIN_H

#include "kernels/lib/search.h"

#define IS_DOT (NORM == NORM_DOT)

/* These cover the rounding of the float32 sums here, and that of a key's chain. */
#define ROUNDING 0x1p-18F
#define CHAIN_ROUNDING ((DIMENSIONS + 3) * REAL_EPSILON)
#define CHAIN_UNDERFLOW (4 * DIMENSIONS * REAL_MIN)

#define SCALING(centre) (centre)[DIMENSIONS]
#define UNSCALING(centre) (centre)[DIMENSIONS + 1]

typedef struct {
    float scale, error;
    float length; /* of the scale times the codes */
} quantised;

INLINE bits key_of(real value)
{
    return IS_DOT ? ordinal_of(value) : as_bits(value);
}

INLINE real value_of(bits key)
{
    return as_real(IS_DOT ? FROM_ORDINAL(key, SIGN_BIT) : key);
}

INLINE struct point_terms terms_of(quantised point)
{
    float own = IS_DOT ? point.length + point.error
                       : point.length * point.length * (1 - ROUNDING) -
                             point.error * point.error * (1 + ROUNDING);
    return (struct point_terms){point.scale, point.error, own, point.length};
}

/* Under dot, the query's `offset` is its product with the centre, and `slack` covers the rounding
 * of that. */
INLINE struct query_test test_for(global const struct flat_query *query, global const real *centre,
                                  bits bound)
{
    real scaling = SCALING(centre);
    if (IS_DOT) {
        real shift = as_real((bits)query->offset) + as_real((bits)query->slack);
        float error =
            query->error + (query->length + query->error) * ((float)CHAIN_ROUNDING + ROUNDING);
        return (struct query_test){-query->scale, -query->length * (1 + ROUNDING),
                                   -error * (1 + ROUNDING),
                                   (float)((value_of(bound) + shift) * scaling * scaling)};
    }
    float radius = sqrt((float)((value_of(bound) + CHAIN_UNDERFLOW) * scaling * scaling));
    radius = radius * (1 + (float)CHAIN_ROUNDING + ROUNDING) + query->error;
    return (struct query_test){-2 * query->scale, -2 * radius * (1 + ROUNDING), 1,
                               radius * radius * (1 + ROUNDING) -
                                   query->length * query->length * (1 - ROUNDING)};
}

/* Whether a point's key is surely beyond the test's bound. Here and below, a `product` is that of
 * the codes, times the point's scale. It serves scalars and vectors alike. */
#define IS_BEYOND(test, product, error, own)                                           \
    (fma(product, (test).product_weight, IS_DOT ? (own) * (test).own_weight : (own)) > \
     fma(error, -(test).error_weight, (test).limit))

/* What has overflowed, or is NaN, comes after every key. */
INLINE bits finite_key(real value)
{
    return value <= REAL_MAX ? key_of(value) : ~(bits)0;
}

/* The point's key is at most this. */
INLINE bits largest_key(global const struct flat_query *query, global const real *centre,
                        struct query_test test, struct point_terms terms, float product)
{
    real unscaling = UNSCALING(centre);
    float cross = product * test.product_weight;
    if (IS_DOT) {
        float margin = -(terms.error * test.error_weight + terms.own * test.own_weight);
        return finite_key((cross + margin) * unscaling * unscaling - as_real((bits)query->offset) +
                          as_real((bits)query->slack));
    }
    float square =
        (terms.length * terms.length + query->length * query->length) * (1 + ROUNDING) + cross;
    float distance =
        (sqrt(square) + terms.error + query->error) * (1 + (float)CHAIN_ROUNDING + ROUNDING);
    return finite_key(distance * distance * unscaling * unscaling + CHAIN_UNDERFLOW);
}

#endif
