/* Tests of a knnd_dtype, and access to arrays of float or double by their dtype. */
#ifndef CLIENT_COMMON_DTYPE_H
#define CLIENT_COMMON_DTYPE_H

#include "client/include/knnd.h"

/* Also serves KNND_I64, which has the size of a double. */
static inline size_t real_size(knnd_dtype dtype)
{
    return dtype == KNND_F32 ? sizeof(float) : sizeof(double);
}

static inline bool dtype_is_real(knnd_dtype dtype)
{
    return dtype == KNND_F32 || dtype == KNND_F64;
}

static inline bool dtype_is_textual(knnd_dtype dtype)
{
    return dtype == KNND_TOKENS || dtype == KNND_TEXT;
}

static inline double real_round(knnd_dtype dtype, double value)
{
    return dtype == KNND_F32 ? (float)value : value;
}

static inline double real_get(knnd_dtype dtype, const void *values, size_t at)
{
    return dtype == KNND_F32 ? ((const float *)values)[at] : ((const double *)values)[at];
}

static inline void real_set(knnd_dtype dtype, void *values, size_t at, double value)
{
    if (dtype == KNND_F32)
        ((float *)values)[at] = (float)value;
    else
        ((double *)values)[at] = value;
}

#endif
