/* The flush's filter for a matrix unit. It marks all that filter_exact.cl would, and a little more.
 *
 * The sum of a query's columns times a point's starts at |q|^2 less the square of a widened radius,
 * so it ends negative for any point within the bound. docs/exactness.md derives the margin.
 *
 * Defines: those of search.h and subgroup.h. */
#include "kernels/flush/f16.h"
#include "kernels/flush/flush.h"

#define BLOCK 16U               /* queries in a matrix */
#define FARTHEST_SQUARE 0x1p28F /* of a query whose columns are sure to fit */

/* As many blocks as registers hold. The plain body's steps stay in loops, to compile quickly. */
#if !PTX
#define BLOCKS 2
#define EACH_STEP NO_UNROLL
#define EACH_PART NO_UNROLL
#elif STEPS <= 17
#define BLOCKS 4
#define EACH_STEP UNROLL
#define EACH_PART UNROLL
#else
#define BLOCKS 2
#define EACH_STEP _Pragma("unroll 4")
#define EACH_PART UNROLL
#endif

/* A loop with a constant limit unrolls, and its arrays stay in registers. */
#define EACH_BELOW(index, count, most)            \
    for (uint index = 0; index < (most); index++) \
        if (index < (count))

/* This lane's share of a block of queries: two of them, g and g + 8. */
typedef struct {
    uint words[STEPS][2];
    float start[2];
    uint masks[2];
} block;

#define EVERYTHING (-INFINITY)

/* `square` is that of the query's rounded coordinates, and `bound` is scaled like them. */
INLINE float start_for(float square, float bound)
{
    float length = rough_sqrt(square);
    float radius = rough_sqrt(bound) * (1 + 0x1p-10F) + length * (0x1p-10F + 0x1p-16F) + 0x1p-18F;
    float largest = 2 * length + radius;
    float slack = (DIMENSIONS + 16) * 0x1p-20F * largest * largest + 0x1p-23F;
    return square <= FARTHEST_SQUARE ? square - radius * radius - slack : EVERYTHING;
}

INLINE void load_row(subgroup sg, block *rows, uint h, global const real *leaf_scale,
                     global const real *query, real bound)
{
    float square = 0;
    EACH_STEP
    for (uint step = 0; step < STEPS; step++) {
        uint column = step * 8 + sg.lane % 4 * 2;
        float2 rounded = from_f16x2(to_f16x2(scaled(leaf_scale, query, 1, column)));
        square = fma(rounded.x, rounded.x, fma(rounded.y, rounded.y, square));
        rows->words[step][h] = to_f16x2(with_extras(-2 * rounded, column, 1));
    }
    square += as_float(subgroup_shuffle_xor(sg, as_uint(square), 1));
    square += as_float(subgroup_shuffle_xor(sg, as_uint(square), 2));

    real scale = leaf_scale[DIMENSIONS];
    rows->start[h] = start_for(square, (float)((bound + DIMENSIONS * REAL_MIN) * scale * scale));
    rows->masks[h] = 0;
}

/* Tests the first `count` blocks against a tile, and shifts the outcomes into their masks. */
INLINE void filter_tile(subgroup sg, local float2 *table, block *blocks, const uint count,
                        global const uint4 *tile)
{
    uint signs[BLOCKS][2] = {{0}};
    EACH_PART
    for (uint part = 0; part < 2; part++) {
        float4 sums[BLOCKS][2];
        UNROLL
        EACH_BELOW (b, count, BLOCKS)
            sums[b][0] = sums[b][1] =
                (float4)((float2)blocks[b].start[0], (float2)blocks[b].start[1]);

        EACH_STEP
        for (uint step = 0; step + 1 < STEPS; step += 2) {
            uint4 columns = tile[(step + part) * TILE];
            EACH_PART
            EACH_BELOW (b, count, BLOCKS) {
                uint4 rows = (uint4)(blocks[b].words[step][0], blocks[b].words[step][1],
                                     blocks[b].words[step + 1][0], blocks[b].words[step + 1][1]);
                sums[b][0] = mma_two_steps(sg, table, sums[b][0], rows, columns.lo);
                sums[b][1] = mma_two_steps(sg, table, sums[b][1], rows, columns.hi);
            }
        }
        if (STEPS % 2 == 1) {
            uint4 columns = tile[(STEPS - 1) * TILE];
            EACH_PART
            EACH_BELOW (b, count, BLOCKS) {
                uint2 rows = (uint2)(blocks[b].words[STEPS - 1][0], blocks[b].words[STEPS - 1][1]);
                sums[b][0] = mma_step(sg, table, sums[b][0], rows, part ? columns.z : columns.x);
                sums[b][1] = mma_step(sg, table, sums[b][1], rows, part ? columns.w : columns.y);
            }
        }

        UNROLL
        EACH_BELOW (b, count, BLOCKS) {
            uint4 first = as_uint4(sums[b][0]), second = as_uint4(sums[b][1]);
            signs[b][0] = signs[b][0] | first.x | first.y | second.x | second.y;
            signs[b][1] = signs[b][1] | first.z | first.w | second.z | second.w;
        }
    }
    UNROLL
    EACH_BELOW (b, count, BLOCKS) {
        UNROLL
        for (uint h = 0; h < 2; h++)
            blocks[b].masks[h] = shift_in_sign(blocks[b].masks[h], signs[b][h]);
    }
}

/* What a job reads and writes. */
typedef struct {
    global const real *queries, *leaf_scale;
    bound_array bounds;
    global const uint4 *points_f16;
    uint tiles;
    global const uint2 *entries;
    uint entry_count;
    global uint *masks;
} filter_job;

/* The buffer's entry for this lane's nth row. Rows beyond the buffer repeat its last. */
INLINE uint2 entry_for(subgroup sg, filter_job at, uint first, uint nth)
{
    return at.entries[min(first + nth * 8 + sg.lane / 4, at.entry_count - 1)];
}

/* Tests the leaf against `count` blocks of its buffer, from the entry `first` on. */
INLINE void filter_block(subgroup sg, local float2 *table, filter_job at, uint first,
                         const uint count)
{
    block blocks[BLOCKS];
    EACH_PART
    EACH_BELOW (nth, 2 * count, 2 * BLOCKS) {
        uint row = entry_for(sg, at, first, nth).y;
        load_row(sg, &blocks[nth / 2], nth % 2, at.leaf_scale,
                 at.queries + (size_t)row * DIMENSIONS, bound_of(at.bounds, row));
    }

    for (uint tile = 0; tile < at.tiles; tile++)
        filter_tile(sg, table, blocks, count, at.points_f16 + tile * (STEPS * TILE) + sg.lane);

    /* All pairs are loaded first, or each load would wait for the store before it. */
    uint pairs[2 * BLOCKS];
    UNROLL
    EACH_BELOW (nth, 2 * count, 2 * BLOCKS)
        pairs[nth] = entry_for(sg, at, first, nth).x;
    UNROLL
    EACH_BELOW (nth, 2 * count, 2 * BLOCKS) {
        bool everything = blocks[nth / 2].start[nth % 2] == EVERYTHING;
        if (first + nth * 8 + sg.lane / 4 < at.entry_count)
            at.masks[pairs[nth] * QUARTERS + sg.lane % 4] =
                (everything ? ~0U : blocks[nth / 2].masks[nth % 2]) << (TILE - at.tiles);
    }
}

/* A subgroup takes a job. */
GROUP_KERNEL flush_filter(FLUSH_FILTER_ARGUMENTS)
{
    SUBGROUP_BEGIN(sg);
    MMA_BEGIN(table);
    uint number = first_job + subgroup_number();
    if (number >= min(end_job, counters->jobs))
        return;
    job task = job_of(jobs[number]);
    const filter_job at = {
        .queries = input,
        .leaf_scale = leaf_scales + (size_t)task.leaf * LEAF_SCALE_SIZE,
        .bounds = {bounds, bound_stride},
        .points_f16 = points_f16 + (size_t)task.leaf * (STEPS * LEAF),
        .tiles = tiles_in_leaf(SEARCH, task.leaf),
        .entries = entries + task.first_entry,
        .entry_count = task.entries,
        .masks = masks,
    };

    uint first = 0;
    for (; first + BLOCK < task.entries; first += BLOCKS * BLOCK)
        filter_block(sg, table, at, first, BLOCKS);
    if (first < task.entries)
        filter_block(sg, table, at, first, 1);
}
