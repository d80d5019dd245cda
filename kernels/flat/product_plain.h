/* Products of int8 rows in plain OpenCL C: see product_mma.h.
 *
 * Columns go in pairs, because many devices multiply two pairs of 16-bit integers and
 * add them in one instruction. Points lie [block][pair][point][2], and queries, which are widened
 * beforehand, [block][pair][query][2]. A work-item has neighbouring points, and all the queries.
 *
 * Defines: DIMENSIONS and VECTOR; and QUADS, which is even, and QUERIES_EACH. */
#ifndef KERNELS_FLAT_PRODUCT_PLAIN_H
#define KERNELS_FLAT_PRODUCT_PLAIN_H

#include "kernels/lib/real.h"

#define LARGEST_CODE 127
#define LANES (VECTOR ? 1U : 32U)
#define PAIRS (CODE_COLUMNS(DIMENSIONS) / 2)
#define BLOCK_POINTS (LANES * QUADS * 4)
#define BLOCK_QUERIES QUERIES_EACH

typedef short query_code;

INLINE void store_point_codes(global char *codes, size_t point, uint column, char4 values)
{
    global char2 *pairs = (global char2 *)codes +
                          (point / BLOCK_POINTS * PAIRS + column / 2) * BLOCK_POINTS +
                          point % BLOCK_POINTS;
    pairs[0] = values.lo;
    pairs[BLOCK_POINTS] = values.hi;
}

INLINE void store_query_codes(global query_code *codes, uint query, uint column, char4 values)
{
    global short2 *pairs = (global short2 *)codes +
                           (query / BLOCK_QUERIES * PAIRS + column / 2) * BLOCK_QUERIES +
                           query % BLOCK_QUERIES;
    pairs[0] = convert_short2(values.lo);
    pairs[BLOCK_QUERIES] = convert_short2(values.hi);
}

INLINE uint own_quad(uint lane, uint nth)
{
    return lane * QUADS + nth;
}

INLINE uint own_query(uint lane, uint nth)
{
    return nth;
}

/* The products of eight pairs with one. */
INLINE int8 pair_products(short16 pairs, int pair)
{
    return convert_int8(pairs.even) * (int)as_short2(pair).x +
           convert_int8(pairs.odd) * (int)as_short2(pair).y;
}

INLINE void multiply(int4 sums[QUADS][QUERIES_EACH], global const char *points,
                     global const query_code *queries, uint lane)
{
    int8 wide[QUADS / 2][QUERIES_EACH] = {{0}};
    for (size_t pair = 0; pair < (DIMENSIONS + 1) / 2; pair++) {
        UNROLL
        for (uint i = 0; i < QUADS / 2; i++) {
            short16 codes = convert_short16(
                ((global const char16 *)points)[(pair * LANES + lane) * (QUADS / 2) + i]);
            UNROLL
            for (uint query = 0; query < QUERIES_EACH; query++) {
                int both = ((global const int *)queries)[pair * BLOCK_QUERIES + query];
                wide[i][query] += pair_products(codes, both);
            }
        }
    }
    UNROLL
    for (uint quad = 0; quad < QUADS; quad++) {
        UNROLL
        for (uint query = 0; query < QUERIES_EACH; query++)
            sums[quad][query] +=
                quad % 2 == 0 ? wide[quad / 2][query].lo : wide[quad / 2][query].hi;
    }
}

#endif
