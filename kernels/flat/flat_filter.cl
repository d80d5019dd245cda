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
    global const struct point_terms *point_terms;
    global const struct query_test *tests;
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

/* The terms of four points. */
typedef struct {
    float4 scales, errors, own;
} quad_terms;

INLINE quad_terms terms_at(lists in, uint first_point)
{
    float16 all = *(global const float16 *)(in.point_terms + first_point);
    return (quad_terms){all.s048c, all.s159d, all.s26ae};
}

INLINE void add_candidate(lists in, uint query, uint at, uint point, float product)
{
    if (at < in.capacity)
        in.candidates[query * in.capacity + at] = (uint2)(point, as_uint(product));
}

/* Lists those of four points that pass, and are not padding. */
INLINE void add_candidates(lists in, uint query, uint first_point, float4 products)
{
    quad_terms terms = terms_at(in, first_point);
    uint4 points = first_point + (uint4)(0, 1, 2, 3);
    int4 passes = ~IS_BEYOND(in.tests[query], products, terms.errors, terms.own) &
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

/* A work-item's points, as a first test sees them: each with the largest error of any. */
typedef struct {
    float4 scales[QUADS], own_terms[QUADS];
    float error;
} own_points;

INLINE own_points load_points(lists in, block at)
{
    own_points points = {.error = 0};
    UNROLL
    for (uint quad = 0; quad < QUADS; quad++) {
        quad_terms terms = terms_at(in, quad_at(at, quad));
        points.scales[quad] = terms.scales;
        points.own_terms[quad] = terms.own;
        float2 errors = fmax(terms.errors.lo, terms.errors.hi);
        points.error = fmax(points.error, fmax(errors.x, errors.y));
    }
    return points;
}

/* Few pairs pass the first test. They are set aside until the end of the block, so that it needs no
 * branch, and all lanes wait for their places in the lists at once. */
INLINE void filter_block(lists in, block at, const own_points *points,
                         global const char *point_codes, global const query_code *query_codes)
{
    int4 sums[QUADS][QUERIES_EACH] = {{0}};
    multiply(sums, point_codes + (size_t)at.first_point * CODE_COLUMNS(DIMENSIONS),
             query_codes + at.first_query * CODE_COLUMNS(DIMENSIONS), at.lane);

    /* A lane's queries lie at fixed steps from its first, which spares computing their addresses.
     */
    global const struct query_test *tests = in.tests + query_at(at, 0);
    float4 set_aside[QUADS * QUERIES_EACH];
    uint marks = 0;
    UNROLL
    for (uint nth = 0; nth < QUADS * QUERIES_EACH; nth++) {
        uint quad = nth % QUADS, query = nth / QUADS;
        struct query_test test = tests[own_query(0, query)];
        float4 products = convert_float4(sums[quad][query]) * points->scales[quad];
        if (!all_of(IS_BEYOND(test, products, points->error, points->own_terms[quad]))) {
            set_aside[nth] = products;
            marks |= 1U << nth;
        }
    }
    while (marks != 0) {
        uint nth = 31 - clz(marks);
        marks ^= 1U << nth;
        add_candidates(in, query_at(at, nth / QUADS), quad_at(at, nth % QUADS), set_aside[nth]);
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
            const own_points points = load_points(in, at);
            NO_UNROLL
            for (; at.first_query < end; at.first_query += BLOCK_QUERIES)
                filter_block(in, at, &points, point_codes, query_codes);
        }
    }
}
