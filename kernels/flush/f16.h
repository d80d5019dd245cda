/* The float16 copy of a tree, as its packer and its filter both know it.
 *
 * Points and queries are centred on a leaf, scaled, and rounded to float16. A point's columns are
 * (p, |p|^2 high, |p|^2 low), and a query's are (-2q, 1, 1). */
#ifndef KERNELS_FLUSH_F16_H
#define KERNELS_FLUSH_F16_H

#include "kernels/lib/subgroup.h"

/* ---- float16, and the matrix multiply-accumulate (MMA) ----
 *
 * Like subgroup.h, these have a PTX body and a plain one. The plain one is slow, and is there so
 * that any device can test what NVIDIA's run.
 *
 * A word holds two float16 columns. With g = lane / 4 and t = lane % 4, a lane holds columns 2t and
 * 2t + 1 of a step's 8: in `rows`, those of rows g and g + 8; in `column`, those of point g. Its
 * `sums` are of row g, and then of row g + 8, with points 2t and 2t + 1. */

#if PTX

#define MMA_BEGIN(name) local float2 *const name = 0
#define rough_sqrt native_sqrt /* within a few units of the last place */

INLINE uint to_f16x2(float2 values)
{
    uint word;
    __asm__("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(values.x), "f"(values.y));
    return word;
}

INLINE float2 from_f16x2(uint word)
{
    float low, high;
    __asm__("{ .reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h; }"
            : "=f"(low), "=f"(high)
            : "r"(word));
    return (float2)(low, high);
}

/* Shifts a word left, and its new bit is the sign of another. */
INLINE uint shift_in_sign(uint word, uint signed_word)
{
    __asm__("shf.l.wrap.b32 %0, %1, %0, 1;" : "+r"(word) : "r"(signed_word));
    return word;
}

INLINE float4 mma_step(subgroup sg, local float2 *table, float4 sums, uint2 rows, uint column)
{
    float x = sums.x, y = sums.y, z = sums.z, w = sums.w;
    __asm__ volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                     "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                     : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
                     : "r"(rows.x), "r"(rows.y), "r"(column));
    return (float4)(x, y, z, w);
}

INLINE float4 mma_two_steps(subgroup sg, local float2 *table, float4 sums, uint4 rows,
                            uint2 columns)
{
    float x = sums.x, y = sums.y, z = sums.z, w = sums.w;
    __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
                     : "r"(rows.x), "r"(rows.y), "r"(rows.z), "r"(rows.w), "r"(columns.x),
                       "r"(columns.y));
    return (float4)(x, y, z, w);
}

#else

#define MMA_BEGIN(name) local float2 name[3 * TILE]
#define rough_sqrt sqrt

INLINE uint to_f16x2(float2 values)
{
    ushort pair[2];
    vstore_half2_rte(values, 0, (half *)pair);
    return upsample(pair[1], pair[0]);
}

INLINE float2 from_f16x2(uint word)
{
    ushort pair[2] = {(ushort)word, (ushort)(word >> 16)};
    return vload_half2(0, (const half *)pair);
}

INLINE uint shift_in_sign(uint word, uint signed_word)
{
    return rotate(bitselect(word, signed_word, 0x80000000U), 1U);
}

INLINE float4 mma_step(subgroup sg, local float2 *table, float4 sums, uint2 rows, uint column)
{
    subgroup_barrier(sg);
    table[sg.lane] = from_f16x2(rows.x);
    table[TILE + sg.lane] = from_f16x2(rows.y);
    table[2 * TILE + sg.lane] = from_f16x2(column);
    subgroup_barrier(sg);

    local const float2 *row = table + sg.lane / 4 * 4, *point = table + 2 * TILE + sg.lane % 4 * 8;
    for (uint t = 0; t < 4; t++)
        sums += (float4)(dot(row[t], point[t]), dot(row[t], point[4 + t]),
                         dot(row[TILE + t], point[t]), dot(row[TILE + t], point[4 + t]));
    return sums;
}

INLINE float4 mma_two_steps(subgroup sg, local float2 *table, float4 sums, uint4 rows,
                            uint2 columns)
{
    sums = mma_step(sg, table, sums, rows.lo, columns.x);
    return mma_step(sg, table, sums, rows.hi, columns.y);
}

#endif

/* ---- The copy ---- */

#define STEPS F16_STEPS(DIMENSIONS)

/* A leaf's scale is its centre, and then its factor. Its points are [tile][step][lane]. */
#define LEAF_SCALE_SIZE (DIMENSIONS + 1)

INLINE float2 scaled(global const real *leaf_scale, global const real *point, uint stride,
                     uint column)
{
    real2 gap = 0;
    if (column < DIMENSIONS)
        gap.x = point[column * stride] - leaf_scale[column];
    if (column + 1 < DIMENSIONS)
        gap.y = point[(column + 1) * stride] - leaf_scale[column + 1];
    return convert_float2(gap * leaf_scale[DIMENSIONS]);
}

/* Puts the two extra values into a pair of columns, if that is where they belong. */
INLINE float2 with_extras(float2 values, uint column, float2 extras)
{
    return (float2)(column == DIMENSIONS       ? extras.x
                    : column == DIMENSIONS + 1 ? extras.y
                                               : values.x,
                    column + 1 == DIMENSIONS ? extras.x
                    : column == DIMENSIONS   ? extras.y
                                             : values.y);
}

#endif
