#include "daemon/index/points.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/pool.h"
#include "base/random.h"
#include "base/resources.h"

/* One core fills fresh pages at a fraction of the memory's speed, so it gets about this much. */
#define THREAD_BYTES ((size_t)1 << 20)

bool points_reserve(struct points *points, size_t count)
{
    if (count <= points->capacity)
        return true;
    size_t capacity = MAX(count, points->capacity + points->capacity / 2);
    void *values = pages_resize(points->values, capacity * points_row_size(points));
    if (values == NULL)
        return false;
    points->values = values;
    if (points->ids != NULL) {
        uint32_t *ids = pages_resize(points->ids, capacity * sizeof *ids);
        if (ids == NULL)
            return false;
        points->ids = ids;
    }
    points->capacity = capacity;
    return true;
}

void points_trim(struct points *points)
{
    void *values = points->count > 0 && points->count < points->capacity
                       ? pages_resize(points->values, points->count * points_row_size(points))
                       : NULL;
    if (values != NULL) {
        points->values = values;
        points->capacity = points->count;
    }
}

void points_commit(struct points *points, size_t count)
{
    uint32_t *ids = points->ids, first = points->rows;
    for (size_t i = 0, at = points->count; ids != NULL && i < count; i++)
        ids[at + i] = first + (uint32_t)i;
    points->count += (uint32_t)count;
    points->rows += (uint32_t)count;
}

bool points_skip_row(struct points *points)
{
    if (points->ids == NULL) {
        points->ids = pages_resize(NULL, (points->capacity + 1) * sizeof *points->ids);
        if (points->ids == NULL)
            return false;
        for (uint32_t point = 0; point < points->count; point++)
            points->ids[point] = point;
    }
    points->rows++;
    return true;
}

struct shared_rows {
    const struct points *points;
    struct input_rows rows;
    size_t shares;
};

static bool store_share(const void *context, size_t nth, void *scratch, struct error *error)
{
    (void)scratch;
    const struct shared_rows *all = context;
    const struct points *points = all->points;
    size_t first = all->rows.count * nth / all->shares;
    struct input_rows rows = input_rows_after(all->rows, &points->space, first);
    rows.count = all->rows.count * (nth + 1) / all->shares - first;
    char *to = (char *)points_end(points) + first * points_row_size(points);
    return space_store(&points->space, rows, to, error) == rows.count;
}

/* Stores none if any is invalid. */
static bool store_on_threads(struct points *points, struct input_rows rows, unsigned threads)
{
    const struct shared_rows all = {points, rows, threads};
    const struct parallel_loop loop = {store_share, &all, threads, 1, NULL};
    if (!parallel_for(&loop, threads, &(struct error){0}))
        return false;
    points_commit(points, rows.count);
    return true;
}

bool points_append(struct points *points, enum scalar type, const void *values, size_t count,
                   bool skip_invalid, struct error *error)
{
    if (count > MAX_ROWS - points->rows)
        return FAIL(error, ERROR_LIMIT, "an index holds at most %u rows", MAX_ROWS);
    if (!points_reserve(points, points->count + count))
        return error_no_memory(error);

    struct input_rows rest = {type, values, count, points->rows};
    /* Once a row has been skipped, more are likely, and no share would know where to start. */
    size_t shares = points->ids == NULL ? count * points_row_size(points) / THREAD_BYTES : 0;
    if (shares > 1 && store_on_threads(points, rest, (unsigned)MIN(shares, cores_available())))
        return true;
    while (rest.count > 0) {
        size_t valid =
            space_store(&points->space, rest, points_end(points), skip_invalid ? NULL : error);
        points_commit(points, valid);
        if (valid == rest.count)
            break;
        if (!skip_invalid || !(points_skip_row(points) || error_no_memory(error)))
            return false;
        rest = input_rows_after(rest, &points->space, valid + 1);
    }
    return true;
}

bool points_widen(struct points *points)
{
    size_t count = points->count * (size_t)points->space.dimensions;
    double *values = malloc((count + 1) * sizeof *values);
    if (values == NULL)
        return false;
    scalar_convert(SCALAR_F64, values, SCALAR_F32, points->values, count);
    free(points->values);
    points->values = values;
    points->capacity = points->count;
    points->space = space_widened(points->space);
    return true;
}

bool points_sample(struct points *sample, const struct points *points, uint32_t most)
{
    *sample = (struct points){.space = points->space};
    size_t count = MIN(points->count, most);
    if (!points_reserve(sample, count))
        return false;
    /* One point at random from each equal range, so that no period in the table can mislead. */
    uint64_t random = 0;
    for (size_t i = 0; i < count; i++) {
        size_t first = i * points->count / count, end = (i + 1) * points->count / count;
        memcpy(points_end(sample), points_row(points, first + random_below(&random, end - first)),
               points_row_size(points));
        points_commit(sample, 1);
    }
    return true;
}

void points_clear(struct points *points)
{
    free(points->values);
    free(points->ids);
    *points = (struct points){.space = points->space};
}
