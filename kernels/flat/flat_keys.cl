/* The exact keys of a flat index's points: see flat.h. A job is KEYS_SHARE places in a list.
 *
 * Defines: those of flat.h. */
#include "kernels/flat/flat.h"
#include "kernels/flat/margin.h"

/* A chain cannot be split, so a CPU's vectors hold those of several points. */
#if VECTOR
#define TOGETHER 8U
#define READ_AHEAD NO_UNROLL
typedef real8 chains;
#define COLUMN(of, c) \
    (real8)(of[0].c, of[1].c, of[2].c, of[3].c, of[4].c, of[5].c, of[6].c, of[7].c)
#else
#define TOGETHER 1U
#define READ_AHEAD _Pragma("unroll 16")
typedef real chains;
#define COLUMN(of, c) of[0].c
#endif

typedef union {
    chains all;
    real each[TOGETHER];
} sums;

INLINE chains chain_step(chains sum, chains coordinate, real query)
{
    return IS_DOT ? fma(coordinate, (chains)query, sum)
                  : fma(coordinate - query, coordinate - query, sum);
}

INLINE void add_columns(sums *found, global const real *const *queries, const uint query_count,
                        global const real *const points[TOGETHER], uint first)
{
    real4 columns[TOGETHER];
    UNROLL
    for (uint i = 0; i < TOGETHER; i++)
        columns[i] = read_columns(points[i], first);
    UNROLL
    for (uint q = 0; q < query_count; q++) {
        real4 query = read_columns(queries[q], first);
        chains sum = chain_step(found[q].all, COLUMN(columns, x), query.x);
        sum = chain_step(sum, COLUMN(columns, y), query.y);
        sum = chain_step(sum, COLUMN(columns, z), query.z);
        found[q].all = chain_step(sum, COLUMN(columns, w), query.w);
    }
}

INLINE bits finished_key(real sum)
{
    return key_of(IS_DOT ? -sum : sum);
}

/* Loops over this work-item's runs of TOGETHER places in a share, up to the list's `length`. */
#define EACH_RUN(at, share, length)                                 \
    for (uint at = (share)*KEYS_SHARE + get_local_id(0) * TOGETHER; \
         at < min(((share) + 1) * KEYS_SHARE, length); at += GROUP * TOGETHER)

/* Most lists are short, so every query's first share comes before any second one. */
GROUP_KERNEL flat_keys(FLAT_ARGUMENTS, uint first_job, uint end_job)
{
    EACH_JOB (job) {
        global const struct flat_query *query = scanned + job % count;
        global const real *coordinates = input + (size_t)query->row * DIMENSIONS;
        uint length = has_overflowed(query, capacity) ? 0 : query->candidates;
        uint list = job % count * capacity;
        EACH_RUN (at, job / count, length) {
            global const real *points[TOGETHER];
            UNROLL
            for (uint i = 0; i < TOGETHER; i++)
                points[i] =
                    tiles + (size_t)candidates[list + min(at + i, length - 1)].x * DIMENSIONS;
            sums found = {0};
            READ_AHEAD
            for (uint column = 0; column < DIMENSIONS; column += 4)
                add_columns(&found, &coordinates, 1, points, column);
            for (uint i = 0; i < TOGETHER && at + i < length; i++) {
                keys[list + at + i] = finished_key(found.each[i]);
                candidates[list + at + i].x = ids[candidates[list + at + i].x];
            }
        }
    }
}

/* Fills every list with `length` points from the `first`. A job serves UNFILTERED_QUERIES, and
 * those that run together share their points. */
GROUP_KERNEL flat_all_keys(FLAT_ARGUMENTS, uint first_job, uint end_job, uint first, uint length)
{
    uint jobs_each = (count - 1) / UNFILTERED_QUERIES + 1;
    EACH_JOB (job) {
        uint first_query = job % jobs_each * UNFILTERED_QUERIES;
        global const real *queries[UNFILTERED_QUERIES];
        UNROLL
        for (uint q = 0; q < UNFILTERED_QUERIES; q++)
            queries[q] = input + (size_t)scanned[min(first_query + q, count - 1)].row * DIMENSIONS;
        EACH_RUN (at, job / jobs_each, length) {
            global const real *points[TOGETHER];
            UNROLL
            for (uint i = 0; i < TOGETHER; i++)
                points[i] = tiles + (size_t)(first + min(at + i, length - 1)) * DIMENSIONS;
            sums found[UNFILTERED_QUERIES] = {{0}};
            for (uint column = 0; column < DIMENSIONS; column += 4)
                add_columns(found, queries, UNFILTERED_QUERIES, points, column);
            UNROLL
            for (uint q = 0; q < UNFILTERED_QUERIES; q++) {
                uint query = first_query + q;
                for (uint i = 0; query < count && i < TOGETHER && at + i < length; i++) {
                    keys[query * capacity + at + i] = finished_key(found[q].each[i]);
                    candidates[query * capacity + at + i].x = ids[first + at + i];
                }
                if (query < count && at == 0)
                    scanned[query].candidates = length;
            }
        }
    }
}
