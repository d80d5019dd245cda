/* Arrays of libknnd's types. An int64_t has the size of a double. */
#ifndef CLIENT_REALS_H
#define CLIENT_REALS_H

#include "client/include/knnd.h"

static inline size_t real_size(knnd_type type)
{
    return type == KNND_F32 ? sizeof(float) : sizeof(double);
}

static inline bool type_is_real(knnd_type type)
{
    return type == KNND_F32 || type == KNND_F64;
}

static inline bool type_is_textual(knnd_type type)
{
    return type == KNND_TOKENS || type == KNND_TEXT;
}

static inline double real_round(knnd_type type, double value)
{
    return type == KNND_F32 ? (float)value : value;
}

static inline double real_get(knnd_type type, const void *values, size_t at)
{
    return type == KNND_F32 ? ((const float *)values)[at] : ((const double *)values)[at];
}

static inline void real_set(knnd_type type, void *values, size_t at, double value)
{
    if (type == KNND_F32)
        ((float *)values)[at] = (float)value;
    else
        ((double *)values)[at] = value;
}

#endif
