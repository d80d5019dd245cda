#include "daemon/index/scalar.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Values are checked this many at a time, in a loop without exits, which vectorises. */
#define CHECK_BLOCK 256

void scalar_convert(enum scalar to_type, void *to, enum scalar from_type, const void *from,
                    size_t count)
{
    if (to_type == from_type && count > 0) {
        memcpy(to, from, count * scalar_size(to_type));
        return;
    }
    for (size_t i = 0; i < count; i++)
        scalar_set(to_type, to, i, scalar_get(from_type, from, i));
}

/* False for NaN too. A block that fails here is looked at again, value by value. */
static bool block_is_valid(enum scalar type, const void *values, size_t first, double largest)
{
    int valid = 1;
    if (type == SCALAR_F32) {
        float surely_valid = (float)scalar_largest(SCALAR_F32);
        for (size_t i = first; i < first + CHECK_BLOCK; i++)
            valid &= fabsf(((const float *)values)[i]) < surely_valid;
    } else {
        for (size_t i = first; i < first + CHECK_BLOCK; i++)
            valid &= fabs(((const double *)values)[i]) <= largest;
    }
    return valid;
}

size_t scalar_find_invalid(enum scalar index_type, enum scalar type, const void *values,
                           size_t count)
{
    double largest = scalar_largest(index_type);
    size_t at = 0;
    while (count - at >= CHECK_BLOCK && block_is_valid(type, values, at, largest))
        at += CHECK_BLOCK;
    while (at < count && fabs(scalar_get(type, values, at)) <= largest)
        at++;
    return at;
}

void scalar_explain_invalid(enum scalar index_type, double value, uint64_t row, size_t column,
                            struct error *error)
{
    if (isnan(value))
        error_set(error, ERROR_INVALID, "the coordinate is NaN");
    else
        error_set(error, ERROR_INVALID,
                  "the coordinate %g is outside the range of an %s index, ±%g", value,
                  scalar_name(index_type), scalar_largest(index_type));
    error_wrap(error, "row %" PRIu64 ", column %zu", row, column);
}
