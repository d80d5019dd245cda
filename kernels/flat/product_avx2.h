/* Products of int8 rows on an x86 processor: see product_mma.h.
 *
 * Its fastest multiplication takes unsigned bytes times signed ones, and sums in 16 bits. Four
 * products fit those if codes have 7 bits, and a point's are stored plus 64. The margin is then
 * twice as wide, but the filter half as fast again, and the filter is nearly all of a CPU's time.
 *
 * Both sides lie [block][four columns][row][4].
 *
 * Defines: DIMENSIONS; and QUADS and QUERIES_EACH, which are 4. */
#ifndef KERNELS_FLAT_PRODUCT_AVX2_H
#define KERNELS_FLAT_PRODUCT_AVX2_H

#include "kernels/lib/real.h"

#define LARGEST_CODE 63
#define BIAS 64
#define LANES 1U
#define FOURS (CODE_COLUMNS(DIMENSIONS) / 4)
#define BLOCK_POINTS (QUADS * 4)
#define BLOCK_QUERIES QUERIES_EACH

typedef char query_code;
typedef char bytes __attribute__((vector_size(32)));

INLINE void store_point_codes(global char *codes, size_t point, uint column, char4 values)
{
    size_t four = point / BLOCK_POINTS * FOURS + column / 4;
    ((global char4 *)codes)[four * BLOCK_POINTS + point % BLOCK_POINTS] = values + (char)BIAS;
}

INLINE void store_query_codes(global query_code *codes, uint query, uint column, char4 values)
{
    uint four = query / BLOCK_QUERIES * FOURS + column / 4;
    ((global char4 *)codes)[four * BLOCK_QUERIES + query % BLOCK_QUERIES] = values;
}

INLINE uint own_quad(uint lane, uint nth)
{
    return nth;
}

INLINE uint own_query(uint lane, uint nth)
{
    return nth;
}

/* Multiplies the bytes of each word, and adds them in pairs. */
INLINE short16 pair_sums(int8 biased, int8 codes)
{
    return __builtin_ia32_pmaddubsw256(__builtin_astype(biased, bytes),
                                       __builtin_astype(codes, bytes));
}

INLINE int8 word_sums(short16 pairs)
{
    return __builtin_ia32_pmaddwd256(pairs, (short16)1);
}

#define STEPS ((DIMENSIONS + 7) / 8)

/* What the points' bias adds to each query's sums. */
INLINE int4 bias_products(global const query_code *queries)
{
    int8 sums = 0;
    for (size_t step = 0; step < STEPS; step++)
        sums += word_sums(pair_sums(BIAS * 0x01010101, ((global const int8 *)queries)[step]));
    return sums.lo + sums.hi;
}

INLINE void multiply(int4 sums[QUADS][QUERIES_EACH], global const char *points,
                     global const query_code *queries, uint lane)
{
    int8 wide[2][QUERIES_EACH] = {{0}};
    for (size_t step = 0; step < STEPS; step++) {
        global const int8 *fours = (global const int8 *)points + 4 * step;
        global const int *words = (global const int *)queries + 2 * QUERIES_EACH * step;
        UNROLL
        for (uint query = 0; query < QUERIES_EACH; query++) {
            UNROLL
            for (uint i = 0; i < 2; i++)
                wide[i][query] += word_sums(pair_sums(fours[i], words[query]) +
                                            pair_sums(fours[2 + i], words[QUERIES_EACH + query]));
        }
    }
    int bias[QUERIES_EACH];
    vstore4(bias_products(queries), 0, bias);
    UNROLL
    for (uint query = 0; query < QUERIES_EACH; query++) {
        UNROLL
        for (uint i = 0; i < 2; i++) {
            sums[2 * i][query] += wide[i][query].lo - bias[query];
            sums[2 * i + 1][query] += wide[i][query].hi - bias[query];
        }
    }
}

#endif
