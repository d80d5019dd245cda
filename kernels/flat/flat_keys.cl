/* The exact keys of a flat index's points: see flat.h.
 *
 * Defines: those of flat.h. On a GPU, GROUP is 64 or 128. */
#include "kernels/flat/flat.h"
#include "kernels/flat/margin.h"

/* A chain cannot be split, so a CPU's vectors hold those of several points. */
#if VECTOR
#define TOGETHER 8U
typedef real8 chains;
#define COLUMN(of, c) \
    (real8)(of[0].c, of[1].c, of[2].c, of[3].c, of[4].c, of[5].c, of[6].c, of[7].c)
#else
#define TOGETHER 1U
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

/* ---- The keys of candidates ---- */

#if VECTOR

#define RUN TOGETHER

/* Returns the sums of a run of `count` candidates. */
INLINE sums sum_run(global const real *query, global const real *tiles, global const uint2 *run,
                    uint count, local real4 *stage)
{
    global const real *points[TOGETHER];
    UNROLL
    for (uint i = 0; i < TOGETHER; i++)
        points[i] = tiles + (size_t)run[min(i, count - 1)].x * DIMENSIONS;
    sums found = {0};
    for (uint column = 0; column < DIMENSIONS; column += 4)
        add_columns(&found, &query, 1, points, column);
    return found;
}

#define STAGE_SIZE 1

#else

/* A GPU reads memory fastest along a row, but a work-item needs a whole row for its chain. So the
 * work-group copies a run's rows to local memory, a piece at a time. */
#define RUN 32U
#define PIECE \
    (DIMENSIONS * (F64 + 1) <= 64 ? 16U / (F64 + 1) : 32U / (F64 + 1)) /* fours of columns */
#define STAGE_SIZE ((RUN + 1) * (PIECE + 1))
#define STAGED(row, four) stage[(row) * (PIECE + 1) + (four)]
#define OWN_ROWS (RUN * PIECE / GROUP)

INLINE sums sum_run(global const real *query, global const real *tiles, global const uint2 *run,
                    uint count, local real4 *stage)
{
    uint item = get_local_id(0), four = item % PIECE, positions[OWN_ROWS];
    UNROLL
    for (uint i = 0; i < OWN_ROWS; i++)
        positions[i] = run[min((i * GROUP + item) / PIECE, count - 1)].x;
    real sum = 0;
    for (uint first = 0; first < DIMENSIONS; first += 4 * PIECE) {
        real4 own[OWN_ROWS], own_query = read_columns(query, first + 4 * four);
        UNROLL
        for (uint i = 0; i < OWN_ROWS; i++)
            own[i] = read_columns(tiles + (size_t)positions[i] * DIMENSIONS, first + 4 * four);
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        UNROLL
        for (uint i = 0; i < OWN_ROWS; i++)
            STAGED((i * GROUP + item) / PIECE, four) = own[i];
        if (item < PIECE)
            STAGED(RUN, four) = own_query;
        barrier(CLK_LOCAL_MEM_FENCE);
        _Pragma("unroll 8") for (uint j = 0; j < (item < RUN ? PIECE : 0); j++)
        {
            real4 point = STAGED(item, j), to = STAGED(RUN, j);
            sum = chain_step(chain_step(sum, point.x, to.x), point.y, to.y);
            sum = chain_step(chain_step(sum, point.z, to.z), point.w, to.w);
        }
    }
    return (sums){sum};
}

#endif

/* Each list is shared among that many jobs, which take its runs in turn. Most lists are short, so
 * every query's first job comes before any second one. */
GROUP_KERNEL flat_keys(FLAT_ARGUMENTS, uint first_job, uint end_job, uint shares)
{
    local real4 stage[STAGE_SIZE];
    EACH_JOB (job) {
        global const struct flat_query *query = scanned + job % count;
        uint list = job % count * capacity;
        uint end = list + (has_overflowed(query, capacity) ? 0 : query->candidates);
        for (uint run = list + job / count * RUN; run < end; run += shares * RUN) {
            uint length = min(end - run, RUN);
            sums found = sum_run(input + (size_t)query->row * DIMENSIONS, tiles, candidates + run,
                                 length, stage);
            for (uint i = 0, at = get_local_id(0); i < TOGETHER && at < length; i++, at++) {
                keys[run + at] = finished_key(found.each[i]);
                candidates[run + at].x = ids[candidates[run + at].x];
            }
        }
    }
}

/* ---- The keys of all points ---- */

/* Fills every list with `length` points from the `first`. A job is KEYS_SHARE of them for
 * UNFILTERED_QUERIES, and those that run together share their points. */
GROUP_KERNEL flat_all_keys(FLAT_ARGUMENTS, uint first_job, uint end_job, uint first, uint length)
{
    uint jobs_each = (count - 1) / UNFILTERED_QUERIES + 1;
    EACH_JOB (job) {
        uint first_query = job % jobs_each * UNFILTERED_QUERIES;
        global const real *queries[UNFILTERED_QUERIES];
        UNROLL
        for (uint q = 0; q < UNFILTERED_QUERIES; q++)
            queries[q] = input + (size_t)scanned[min(first_query + q, count - 1)].row * DIMENSIONS;
        for (uint at = job / jobs_each * KEYS_SHARE + get_local_id(0) * TOGETHER,
                  end = min((job / jobs_each + 1) * KEYS_SHARE, length);
             at < end; at += GROUP * TOGETHER) {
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
