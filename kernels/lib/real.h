/* The index's scalar type, and the order of neighbours.
 *
 * Defines: F64. */
#ifndef KERNELS_LIB_REAL_H
#define KERNELS_LIB_REAL_H

#include "kernels/layout.h"

#pragma OPENCL FP_CONTRACT OFF

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

/* Keys are compared as `bits`. A norm is never negative, so it orders as its own bits do. */
#if F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
typedef double2 real2;
typedef double4 real4;
typedef double8 real8;
typedef double16 real16;
typedef ulong bits;
#define as_bits as_ulong
#define as_real as_double
#define as_signed as_long
#define REAL_EPSILON DBL_EPSILON
#define REAL_MIN DBL_MIN
#define REAL_MAX DBL_MAX
#define REAL_DIGITS DBL_MANT_DIG
#define HIGH_WORD(key) as_uint2(key).y
#define HIGH_WORDS(keys) convert_uint16(as_ulong16(keys) >> 32)
#else
typedef float real;
typedef float2 real2;
typedef float4 real4;
typedef float8 real8;
typedef float16 real16;
typedef uint bits;
#define as_bits as_uint
#define as_real as_float
#define as_signed as_int
#define REAL_EPSILON FLT_EPSILON
#define REAL_MIN FLT_MIN
#define REAL_MAX FLT_MAX
#define REAL_DIGITS FLT_MANT_DIG
#define HIGH_WORD(key) as_uint(key)
#define HIGH_WORDS(keys) as_uint16(keys)
#endif

#define SIGN_BIT ((bits)1 << (8 * sizeof(bits) - 1))

INLINE bits ordinal_of(real value)
{
    return ORDINAL(as_bits(value), SIGN_BIT);
}

/* A point as a query sees it. Neighbours are ordered by key, then by id. */
typedef struct __attribute__((aligned(8))) {
    uint id;
    bits key;
} neighbour;

INLINE neighbour neighbour_of(bits key, uint id)
{
    return (neighbour){.key = key, .id = id};
}

INLINE neighbour either(bool first, neighbour a, neighbour b)
{
    return neighbour_of(first ? a.key : b.key, first ? a.id : b.id);
}

INLINE bool before(neighbour a, neighbour b)
{
#if F64
    return (a.key < b.key) | ((a.key == b.key) & (a.id < b.id));
#else
    return as_ulong((uint2)(a.id, a.key)) < as_ulong((uint2)(b.id, b.key));
#endif
}

#endif
