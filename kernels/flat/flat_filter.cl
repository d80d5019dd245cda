/* The int8 filter: lists each point whose key may be within a query's bound.
 *
 * Defines: those of flat.h and product.h. */
#include "kernels/flat/flat.h"
#include "kernels/flat/margin.h"
#include "kernels/flat/product.h"

/* A GPU keeps each comparison in a predicate of its own. */
INLINE bool all_of(int4 four)
{
    return VECTOR ? all(four) : four.x & four.y & four.z & four.w;
}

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

INLINE int4 are_beyond(float4 test, float16 terms, float4 scaled)
{
    return IS_BEYOND(test, scaled, terms.s159d, terms.s26ae);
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
    float16 terms = terms_at(in, first_point);
    int4 passes = ~are_beyond(in.tests[query], terms, convert_float4(products) * terms.s048c) &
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

/* A sum that starts at the bits of this number is those of a float, which spares converting it. It
 * must stay within 2^22 of that. */
#ifndef MAGIC
#define MAGIC 0
#endif
#if MAGIC && DIMENSIONS <= 256
#define BIAS 0x1.8p23F
#define SCALED(sums, scales) fma(as_float4(sums), scales, -BIAS *(scales))
#else
#define BIAS 0.0F
#define SCALED(sums, scales) (convert_float4(sums) * (scales))
#endif

/* Few pairs pass. They are set aside until the end of the block, so that the tests need no branch,
 * and all lanes wait for their places in the lists at once. */
INLINE void filter_block(lists in, block at, const float16 terms[QUADS], global const char *points,
                         global const query_code *queries)
{
    int4 sums[QUADS][QUERIES_EACH], set_aside[QUADS * QUERIES_EACH];
    UNROLL
    for (uint nth = 0; nth < QUADS * QUERIES_EACH; nth++)
        sums[nth % QUADS][nth / QUADS] = as_int(BIAS);
    multiply(sums, points + (size_t)at.first_point * CODE_COLUMNS(DIMENSIONS),
             queries + at.first_query * CODE_COLUMNS(DIMENSIONS), at.lane);

    uint marks = 0;
    UNROLL
    for (uint nth = 0; nth < QUADS * QUERIES_EACH; nth++) {
        uint quad = nth % QUADS, query = nth / QUADS;
        if (!all_of(are_beyond(in.tests[query_at(at, query)], terms[quad],
                               SCALED(sums[quad][query], terms[quad].s048c)))) {
            set_aside[nth] = sums[quad][query];
            marks |= 1U << nth;
        }
    }
    while (marks != 0) {
        uint nth = 31 - clz(marks);
        marks ^= 1U << nth;
        add_candidates(in, query_at(at, nth / QUADS), quad_at(at, nth % QUADS),
                       set_aside[nth] - as_int(BIAS));
    }
}

/* A job is a panel and `job_queries`, and those that run together share their panel. The scan's nth
 * panel is n strides into the index, so that the first few are a sample of it. */
GROUP_KERNEL flat_filter(FLAT_ARGUMENTS, global const char *restrict point_codes,
                         global const query_code *restrict query_codes, uint stride, uint first_job,
                         uint end_job, uint job_queries)
{
    const lists in = {point_terms, tests, scanned, candidates, count, capacity, point_count};
    uint panels = (point_count - 1) / PANEL + 1, jobs_each = (count - 1) / job_queries + 1;
    EACH_JOB (job) {
        uint panel = (ulong)(job / jobs_each) * stride % panels;
        uint first = job % jobs_each * job_queries, end = min(first + job_queries, count);
        NO_UNROLL
        for (uint nth = get_local_id(0) / LANES; nth < PANEL / BLOCK_POINTS; nth += GROUP / LANES) {
            block at = {panel * PANEL + nth * BLOCK_POINTS, first, get_local_id(0) % LANES};
            float16 terms[QUADS];
            UNROLL
            for (uint quad = 0; quad < QUADS; quad++)
                terms[quad] = terms_at(in, quad_at(at, quad));
            NO_UNROLL
            for (; at.first_query < end; at.first_query += BLOCK_QUERIES)
                filter_block(in, at, terms, point_codes, query_codes);
        }
    }
}
