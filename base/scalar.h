/* Coordinates and keys, in either of an index's two floating-point types. Valid as C, and as OpenCL
 * C on a device that has float64. */
#ifndef BASE_SCALAR_H
#define BASE_SCALAR_H

#ifdef __OPENCL_VERSION__
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
#define GLOBAL global
#else
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#define GLOBAL /* marks a pointer to a device's main memory */
#endif

enum scalar {
    SCALAR_F32,
    SCALAR_F64,
};

static inline size_t scalar_size(enum scalar type)
{
    return type == SCALAR_F32 ? sizeof(float) : sizeof(double);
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

static inline double scalar_get(enum scalar type, GLOBAL const void *values, size_t at)
{
    return type == SCALAR_F32 ? ((GLOBAL const float *)values)[at]
                              : ((GLOBAL const double *)values)[at];
}

static inline void scalar_set(enum scalar type, GLOBAL void *values, size_t at, double value)
{
    if (type == SCALAR_F32)
        ((GLOBAL float *)values)[at] = (float)value;
    else
        ((GLOBAL double *)values)[at] = value;
}

#ifndef __OPENCL_VERSION__
static inline const char *scalar_name(enum scalar type)
{
    return type == SCALAR_F32 ? "f32" : "f64";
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

#endif
