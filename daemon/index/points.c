#include "daemon/index/points.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/random.h"

static bool reserve(struct points *points, size_t count)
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

static void append_valid(struct points *points, const void *values, size_t rows)
{
    size_t row_size = points_row_size(points);
    memcpy((char *)points->values + points->count * row_size, values, rows * row_size);
    uint32_t *ids = points->ids + points->count;
    uint32_t first = points->rows;
    for (size_t i = 0; i < rows; i++)
        ids[i] = first + (uint32_t)i;
    points->count += (uint32_t)rows;
    points->rows += (uint32_t)rows;
}

bool points_append(struct points *points, const void *values, size_t rows, bool skip_invalid,
                   struct error *error)
{
    if (rows > MAX_ROWS - points->rows)
        return FAIL(error, ERROR_LIMIT, "an index holds at most %u rows", MAX_ROWS);
    if (!reserve(points, points->count + rows))
        return error_no_memory(error);

    enum scalar type = points->type;
    /* Bad rows come in runs, so look further ahead only as good ones go by. */
    for (size_t ahead = rows; rows > 0;) {
        ahead = MIN(ahead, rows);
        size_t at = scalar_find_invalid(type, type, values, ahead * points->dimensions);
        size_t valid = at / points->dimensions;
        bool found = valid < ahead;
        append_valid(points, values, valid);
        if (found && !skip_invalid) {
            scalar_explain_invalid(type, scalar_get(type, values, at), points->rows,
                                   at % points->dimensions, error);
            return false;
        }
        points->rows += found;
        values = (const char *)values + (valid + found) * points_row_size(points);
        rows -= valid + found;
        ahead = 2 * valid + 1;
    }
    return true;
}

bool points_sample(struct points *sample, const struct points *points, uint32_t most)
{
    *sample = (struct points){.type = points->type, .dimensions = points->dimensions};
    size_t count = MIN(points->count, most);
    if (!reserve(sample, count))
        return false;
    /* One from each stretch, at random, so that no period in the table can mislead. */
    uint64_t random = 0;
    for (size_t i = 0; i < count; i++) {
        size_t first = i * points->count / count, end = (i + 1) * points->count / count;
        append_valid(sample, points_row(points, first + random_below(&random, end - first)), 1);
    }
    return true;
}

void points_clear(struct points *points)
{
    free(points->values);
    free(points->ids);
    *points = (struct points){.type = points->type, .dimensions = points->dimensions};
}
