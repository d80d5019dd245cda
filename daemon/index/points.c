#include "daemon/index/points.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/random.h"

bool points_reserve(struct points *points, size_t count)
{
    if (count <= points->capacity)
        return true;
    size_t capacity = count + count / 2;
    void *values = realloc(points->values, capacity * points_row_size(points));
    if (values == NULL)
        return false;
    points->values = values;
    uint32_t *ids = realloc(points->ids, capacity * sizeof *ids);
    if (ids == NULL)
        return false;
    points->ids = ids;
    points->capacity = capacity;
    return true;
}

static void *next_point(const struct points *points)
{
    return (char *)points->values + points->count * points_row_size(points);
}

/* Counts and numbers the points that have been written at the end. */
static void commit_points(struct points *points, size_t count)
{
    uint32_t *ids = points->ids + points->count;
    uint32_t first = points->rows;
    for (size_t i = 0; i < count; i++)
        ids[i] = first + (uint32_t)i;
    points->count += (uint32_t)count;
    points->rows += (uint32_t)count;
}

bool points_append(struct points *points, enum scalar type, const void *values, size_t count,
                   bool skip_invalid, struct error *error)
{
    if (count > MAX_ROWS - points->rows)
        return FAIL(error, ERROR_LIMIT, "an index holds at most %u rows", MAX_ROWS);
    if (!points_reserve(points, points->count + count))
        return error_no_memory(error);

    for (struct input_rows rest = {type, values, count, points->rows}; rest.count > 0;) {
        size_t valid =
            space_store(&points->space, rest, next_point(points), skip_invalid ? NULL : error);
        bool found = valid < rest.count;
        commit_points(points, valid);
        if (found && !skip_invalid)
            return false;
        points->rows += found;
        rest = input_rows_after(rest, &points->space, valid + found);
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
        memcpy(next_point(sample), points_row(points, first + random_below(&random, end - first)),
               points_row_size(points));
        commit_points(sample, 1);
    }
    return true;
}

void points_clear(struct points *points)
{
    free(points->values);
    free(points->ids);
    *points = (struct points){.space = points->space};
}
