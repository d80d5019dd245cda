/* A growing table of valid points: what an upload collects and a tree is built from. */
#ifndef DAEMON_INDEX_POINTS_H
#define DAEMON_INDEX_POINTS_H

#include <stdatomic.h>

#include "daemon/index/space.h"

#define MAX_ROWS UINT32_MAX

/* Zero it, then set the space. */
struct points {
    struct space space;
    uint32_t count;
    uint32_t rows;   /* points and skipped rows */
    size_t capacity; /* in points */
    void *values;    /* [point][dimension] */
    uint32_t *ids;   /* the row of each point, ascending; NULL until a row is skipped */
};

static inline size_t points_row_size(const struct points *points)
{
    return points->space.dimensions * scalar_size(points->space.type);
}

static inline const void *points_row(const struct points *points, size_t point)
{
    return (const char *)points->values + point * points_row_size(points);
}

static inline double points_get(const struct points *points, size_t point, size_t dimension)
{
    return scalar_get(points->space.type, points->values,
                      point * points->space.dimensions + dimension);
}

static inline uint32_t points_id(const struct points *points, size_t point)
{
    return points->ids != NULL ? points->ids[point] : (uint32_t)point;
}

/* Where the next point goes. */
static inline void *points_end(const struct points *points)
{
    return (char *)points->values + points->count * points_row_size(points);
}

/* Counts and numbers the points that have been written at the end. */
void points_commit(struct points *points, size_t count);

/* These return false if memory is short. The first makes room for that many points in all, and the
 * second counts a row that has no point. */
bool points_reserve(struct points *points, size_t count);
bool points_skip_row(struct points *points);

/* Adds rows as a client gives them. An invalid one is an error that names it, or else is skipped.
 * Many rows are shared among the cores. After a failure the table is only fit to clear. */
bool points_append(struct points *points, enum scalar type, const void *values, size_t count,
                   bool skip_invalid, struct error *error);

/* Gives back the room beyond its points. Their values may move. */
void points_trim(struct points *points);

/* Turns a table of f32 into one of f64. Returns false if memory is short. */
bool points_widen(struct points *points);

/* Sets `sample` to at most that many points from all over the table, the same ones every time. It
 * must be cleared, even if memory was short and this returned false. */
bool points_sample(struct points *sample, const struct points *points, uint32_t most);

/* Frees the table and leaves it empty. */
void points_clear(struct points *points);

/* ---- Underflow ----
 *
 * Finds Euclidean points that their type cannot tell apart, because the squares of their gaps
 * underflow. */

struct underflow {
    bool found;
    char cause[128]; /* such as "rows 0 and 1 differ by at most 1e-24" */
};

/* Whether any of the coordinates, in any order, is small enough for there to be anything to
 * find. It is one quick pass. */
bool underflow_is_possible(const struct space *space, const void *coordinates, size_t count);

/* Finds that the coordinates are all tiny, and not all 0; or else two points that differ, but by
 * less than 2^-62 (f32) or 2^-510 (f64) in every coordinate; or else too many pairs that might. It
 * takes less memory than the points' tree and its build. Setting `cancel`, which may be NULL, makes
 * it fail soon. */
bool underflow_find(struct underflow *underflow, const struct points *points,
                    const atomic_bool *cancel, struct error *error);

#endif
