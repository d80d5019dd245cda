/* Makes the float16 copy of a tree, once, as it comes to a device.
 *
 * Defines: F64, DIMENSIONS, and those of subgroup.h. */
#include "kernels/flush/f16.h"
#include "kernels/lib/workgroup.h"

/* Scaled, the largest of a leaf's coordinates is in [2, 4), so even 1,024 squares fit a float16. */
#define LEAF_EXPONENT 1
#define MOST_SCALING (F64 ? 500 : 60)

INLINE global const real *point_in(global const real *leaf, uint point)
{
    return leaf + point / TILE * (DIMENSIONS * TILE) + point % TILE;
}

/* Sets the centre to the mean, and returns how far from it this work-item's columns reach. */
INLINE real centre_leaf(global real *leaf_scale, global const real *leaf, uint count)
{
    real extent = 0;
    for (uint j = get_local_id(0); j < DIMENSIONS; j += GROUP) {
        real first = count > 0 ? leaf[j * TILE] : 0, sum = 0, low = 0, high = 0;
        for (uint point = 0; point < count; point++) {
            real gap = point_in(leaf, point)[j * TILE] - first;
            sum += gap;
            low = fmin(low, gap);
            high = fmax(high, gap);
        }
        leaf_scale[j] = first + sum / max(count, 1U);
        real shift = leaf_scale[j] - first;
        extent = fmax(extent, fmax(high - shift, shift - low));
    }
    return extent;
}

/* A tile is four matrices of 8 points, ordered so that the sums of lane t are all of the tile's
 * t-th group of 8. Two steps share two vectors: each has both steps of two matrices. */
INLINE void store_columns(global uint4 *points_f16, uint point, uint column, float2 values)
{
    uint group8 = point % TILE / GROUP8, matrix = point % GROUP8 / 2, step = column / 8;
    uint lane = (2 * group8 + point % 2) * 4 + column % 8 / 2;
    uint word = step < STEPS / 2 * 2 ? step / 2 * 8 + matrix * 2 + step % 2 : step * 4 + matrix;
    ((global uint *)(points_f16 + (point / TILE * STEPS + word / 4) * TILE + lane))[word % 4] =
        to_f16x2(values);
}

INLINE void pack_point(global uint4 *points_f16, global const real *leaf_scale,
                       global const real *leaf, uint point, bool padding)
{
    float square = padding ? 0x1p15F : 0;
    for (uint column = 0; !padding && column < DIMENSIONS; column += 2) {
        float2 rounded =
            from_f16x2(to_f16x2(scaled(leaf_scale, point_in(leaf, point), TILE, column)));
        square += dot(rounded, rounded);
    }
    float high = from_f16x2(to_f16x2(square)).x;
    for (uint column = 0; column < STEPS * 8; column += 2) {
        float2 values = padding ? 0 : scaled(leaf_scale, point_in(leaf, point), TILE, column);
        store_columns(points_f16, point, column,
                      with_extras(values, column, (float2)(high, square - high)));
    }
}

/* A work-group packs a leaf. */
GROUP_KERNEL pack_f16(global const real *restrict tiles, uint point_count,
                      global real *restrict leaf_scales, global uint4 *restrict points_f16)
{
    local real extents[GROUP];
    size_t number = get_group_id(0);
    global const real *leaf = tiles + number * (DIMENSIONS * LEAF);
    global real *leaf_scale = leaf_scales + number * LEAF_SCALE_SIZE;
    uint count = min(point_count - (uint)number * LEAF, LEAF);

    extents[get_local_id(0)] = centre_leaf(leaf_scale, leaf, count);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        real extent = REAL_MIN;
        for (uint item = 0; item < GROUP; item++)
            extent = fmax(extent, extents[item]);
        leaf_scale[DIMENSIONS] = ldexp((real)1, min(LEAF_EXPONENT - ilogb(extent), MOST_SCALING));
    }
    barrier(CLK_GLOBAL_MEM_FENCE);

    uint whole_tiles = (count + TILE - 1) / TILE * TILE;
    for (uint point = get_local_id(0); point < whole_tiles; point += GROUP)
        pack_point(points_f16 + number * (STEPS * LEAF), leaf_scale, leaf, point, point >= count);
}
