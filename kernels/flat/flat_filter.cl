/* The int8 filter: lists each point whose key may be within a query's bound.
 *
 * Defines: those of flat.h and product.h; and GROUP_QUERIES. */
#include "kernels/flat/flat.h"
#include "kernels/flat/margin.h"
#include "kernels/flat/product.h"

#define ALL_OF(four) (VECTOR ? all(four) : (four).x & (four).y & (four).z & (four).w)

#define POINT_BLOCKS (PANEL / BLOCK_POINTS)
#define BLOCKS (POINT_BLOCKS * (GROUP_QUERIES / BLOCK_QUERIES))

/* What a block reads and writes, besides its codes. */
typedef struct {
    global const float4 *point_terms, *tests;
    global struct flat_query *scanned;
    global uint2 *candidates;
    uint count, capacity, point_count;
} lists;

/* A work-item's part of a block of points and queries. */
typedef struct {
    uint first_point, first_query, lane;
} block;

INLINE uint quad_at(block at, uint nth)
{
    return at.first_point + 4 * own_quad(at.lane, nth);
}

INLINE uint query_at(block at, uint nth)
{
    return at.first_query + own_query(at.lane, nth);
}

INLINE float16 terms_at(lists in, uint first_point)
{
    return *(global const float16 *)(in.point_terms + first_point);
}

INLINE int4 are_beyond(float4 test, float16 terms, int4 products)
{
    return IS_BEYOND(test, convert_float4(products), terms.s048c, terms.s159d, terms.s26ae);
}

INLINE void add_candidate(lists in, uint query, uint at, uint point, int product)
{
    if (at < in.capacity)
        in.candidates[query * in.capacity + at] = (uint2)(point, product);
}

/* Lists those of four points that pass, and are not padding. */
INLINE void add_candidates(lists in, uint query, uint first_point, int4 products)
{
    uint4 points = first_point + (uint4)(0, 1, 2, 3);
    int4 passes = ~are_beyond(in.tests[query], terms_at(in, first_point), products) &
                  (points < in.point_count) & (query < in.count);
    uint count = passes.x + passes.y + passes.z + passes.w;
    if (count == 0)
        return;
    uint at = atomic_add(&in.scanned[query].candidates, count);
    if (passes.x)
        add_candidate(in, query, at++, points.x, products.x);
    if (passes.y)
        add_candidate(in, query, at++, points.y, products.y);
    if (passes.z)
        add_candidate(in, query, at++, points.z, products.z);
    if (passes.w)
        add_candidate(in, query, at, points.w, products.w);
}

/* Few pairs pass. They are set aside until the end of the block, so that the tests need no branch,
 * and all lanes wait for their places in the lists at once. */
INLINE void test_block(lists in, block at, int4 sums[QUADS][QUERIES_EACH])
{
    float16 terms[QUADS];
    UNROLL
    for (uint quad = 0; quad < QUADS; quad++)
        terms[quad] = terms_at(in, quad_at(at, quad));

    int4 set_aside[QUADS * QUERIES_EACH];
    uint marks = 0;
    UNROLL
    for (uint nth = 0; nth < QUADS * QUERIES_EACH; nth++) {
        uint quad = nth % QUADS, query = nth / QUADS;
        int4 beyond = are_beyond(in.tests[query_at(at, query)], terms[quad], sums[quad][query]);
        if (!ALL_OF(beyond)) {
            set_aside[nth] = sums[quad][query];
            marks |= 1U << nth;
        }
    }
    while (marks != 0) {
        uint nth = 31 - clz(marks);
        marks ^= 1U << nth;
        add_candidates(in, query_at(at, nth / QUADS), quad_at(at, nth % QUADS), set_aside[nth]);
    }
}

/* A job is a panel and GROUP_QUERIES, and those that run together share their panel. The scan's nth
 * panel is n strides into the index, so that the first few are a sample of it. */
GROUP_KERNEL flat_filter(FLAT_ARGUMENTS, global const char *restrict point_codes,
                         global const query_code *restrict query_codes, uint stride, uint first_job,
                         uint end_job)
{
    const lists in = {point_terms, tests, scanned, candidates, count, capacity, point_count};
    uint panels = (point_count - 1) / PANEL + 1, jobs_each = (count - 1) / GROUP_QUERIES + 1;
    EACH_JOB (job) {
        uint panel = (ulong)(job / jobs_each) * stride % panels;
        NO_UNROLL
        for (uint nth = get_local_id(0) / LANES; nth < BLOCKS; nth += GROUP / LANES) {
            const block at = {panel * PANEL + nth % POINT_BLOCKS * BLOCK_POINTS,
                              job % jobs_each * GROUP_QUERIES + nth / POINT_BLOCKS * BLOCK_QUERIES,
                              get_local_id(0) % LANES};
            if (at.first_query >= count)
                break;
            int4 sums[QUADS][QUERIES_EACH] = {{0}};
            multiply(sums, point_codes + (size_t)at.first_point * CODE_COLUMNS(DIMENSIONS),
                     query_codes + at.first_query * CODE_COLUMNS(DIMENSIONS), at.lane);
            test_block(in, at, sums);
        }
    }
}
