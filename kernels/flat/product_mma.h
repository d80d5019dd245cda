/* Products of int8 rows on NVIDIA's matrix unit. The other product_ headers have the same names.
 *
 * Both sides lie as the instruction reads them: a uint4 a lane for each 16 rows and 32 columns.
 * With g = lane / 4 and t = lane % 4, a lane holds columns 8t to 8t + 7. Of 32 points it holds 4g
 * to 4g + 3, in two matrices; of 16 queries, g and g + 8. Its sums are of those points with queries
 * 2t and 2t + 1 of every 8.
 *
 * Operands come straight from the cache: on an H100, copying them to local memory gains nothing.
 *
 * Defines: DIMENSIONS; and QUADS and QUERIES_EACH, for a lane's share of a block. */
#ifndef KERNELS_FLAT_PRODUCT_MMA_H
#define KERNELS_FLAT_PRODUCT_MMA_H

#include "kernels/lib/real.h"

#define LARGEST_CODE 127
#define LANES 32U
#define STEPS (CODE_COLUMNS(DIMENSIONS) / CODE_STEP)
#define AHEAD 2U /* the steps that are loaded before they are needed */
#define BLOCK_POINTS (QUADS * 32U)
#define BLOCK_QUERIES (QUERIES_EACH * 4U)

typedef char query_code;

/* These store the codes of four columns, from a multiple of four. */
INLINE void store_point_codes(global char *codes, size_t point, uint column, char4 values)
{
    size_t matrix = (point / 32 * STEPS + column / CODE_STEP) * 2 + point / 2 % 2;
    uint lane = point % 32 / 4 * 4 + column % CODE_STEP / 8;
    ((global char4 *)codes)[(matrix * LANES + lane) * 4 + column / 4 % 2 * 2 + point % 2] = values;
}

INLINE void store_query_codes(global query_code *codes, uint query, uint column, char4 values)
{
    uint matrix = query / 16 * STEPS + column / CODE_STEP;
    uint lane = query % 8 * 4 + column % CODE_STEP / 8;
    ((global char4 *)codes)[(matrix * LANES + lane) * 4 + query / 8 % 2 * 2 + column / 4 % 2] =
        values;
}

/* Where in a block a lane's nth four points, and its nth query, are. */
INLINE uint own_quad(uint lane, uint nth)
{
    return nth * 8 + lane / 4;
}

INLINE uint own_query(uint lane, uint nth)
{
    return nth / 2 * 8 + lane % 4 * 2 + nth % 2;
}

/* Adds to the sums of two points with two queries. */
INLINE int4 mma(int2 first, int2 second, uint4 points, uint2 queries)
{
    int a = first.x, b = second.x, c = first.y, d = second.y;
    __asm__("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+r"(a), "+r"(b), "+r"(c), "+r"(d)
            : "r"(points.x), "r"(points.y), "r"(points.z), "r"(points.w), "r"(queries.x),
              "r"(queries.y));
    return (int4)(a, c, b, d);
}

typedef struct {
    uint4 points[QUADS][2], queries[QUERIES_EACH / 4];
} operands;

INLINE void multiply_step(int4 sums[QUADS][QUERIES_EACH], const operands *step)
{
    UNROLL
    for (uint quad = 0; quad < QUADS; quad++) {
        UNROLL
        for (uint query = 0; query < QUERIES_EACH; query += 2) {
            uint2 columns =
                query % 4 == 0 ? step->queries[query / 4].lo : step->queries[query / 4].hi;
            int4 *pair = &sums[quad][query];
            int4 low = mma(pair[0].lo, pair[1].lo, step->points[quad][0], columns);
            int4 high = mma(pair[0].hi, pair[1].hi, step->points[quad][1], columns);
            pair[0] = (int4)(low.lo, high.lo);
            pair[1] = (int4)(low.hi, high.hi);
        }
    }
}

INLINE void load_step(operands *loaded, global const uint4 *points, global const uint4 *queries,
                      uint step)
{
    UNROLL
    for (uint i = 0; i < 2 * QUADS; i++)
        loaded->points[i / 2][i % 2] = points[((i / 2 * STEPS + step) * 2 + i % 2) * LANES];
    UNROLL
    for (uint i = 0; i < QUERIES_EACH / 4; i++)
        loaded->queries[i] = queries[(i * STEPS + step) * LANES];
}

/* Adds the products of a block of points and a block of queries. */
INLINE void multiply(int4 sums[QUADS][QUERIES_EACH], global const char *points,
                     global const query_code *queries, uint lane)
{
    global const uint4 *own_points = (global const uint4 *)points + lane;
    global const uint4 *own_queries = (global const uint4 *)queries + lane;
    operands ahead[AHEAD];
    UNROLL
    for (uint i = 0; i < AHEAD; i++)
        load_step(&ahead[i], own_points, own_queries, min(i, STEPS - 1));
    NO_UNROLL
    for (uint first = 0; first < STEPS; first += AHEAD) {
        UNROLL
        for (uint i = 0; i < AHEAD; i++) {
            if (STEPS % AHEAD == 0 || first + i < STEPS)
                multiply_step(sums, &ahead[i]);
            if (first + i + AHEAD < STEPS)
                load_step(&ahead[i], own_points, own_queries, first + i + AHEAD);
        }
    }
}

#endif
