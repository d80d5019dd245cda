/* Coordinates and keys, in either of an index's two floating-point types. */
#ifndef BASE_SCALAR_H
#define BASE_SCALAR_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum scalar {
    SCALAR_F32,
    SCALAR_F64,
};

static inline size_t scalar_size(enum scalar type)
{
    return type == SCALAR_F32 ? sizeof(float) : sizeof(double);
}

static inline const char *scalar_name(enum scalar type)
{
    return type == SCALAR_F32 ? "f32" : "f64";
}

/* The largest magnitude of a coordinate. It keeps every key finite. */
static inline double scalar_largest(enum scalar type)
{
    return type == SCALAR_F32 ? 1e17 : 1e150;
}

static inline double scalar_round(enum scalar type, double value)
{
    return type == SCALAR_F32 ? (float)value : value;
}

static inline double scalar_get(enum scalar type, const void *values, size_t at)
{
    return type == SCALAR_F32 ? ((const float *)values)[at] : ((const double *)values)[at];
}

static inline void scalar_set(enum scalar type, void *values, size_t at, double value)
{
    if (type == SCALAR_F32)
        ((float *)values)[at] = (float)value;
    else
        ((double *)values)[at] = value;
}

/* The bit pattern of a value, once it is rounded to the type. */
static inline uint64_t scalar_bits(enum scalar type, double value)
{
    uint64_t bits = 0;
    const float narrow = (float)value;
    memcpy(&bits, type == SCALAR_F32 ? (const void *)&narrow : &value, scalar_size(type));
    return bits;
}

#endif
