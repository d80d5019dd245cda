#include "daemon/index/scan.h"

#include <math.h>
#include <string.h>

#include "daemon/index/space.h"

static double way_round(enum scalar type, double period, double a, double b)
{
    double half = scalar_round(type, period / 2);
    return scalar_round(type, scalar_round(type, half - fabs(a)) +
                                  scalar_round(type, period - half - fabs(b)));
}

/* Widening a float32 changes neither its value nor its order; and a sum or difference of two that
 * is taken in float64 still rounds rightly. */
static double key_between(const struct points *points, size_t point, const void *query)
{
    const struct space *space = &points->space;
    enum scalar type = space->type;
    double key = 0;
    for (size_t j = 0; j < space->dimensions; j++) {
        double to = points_get(points, point, j), from = scalar_get(type, query, j);
        double gap = fabs(scalar_round(type, to - from));
        if (isfinite(space_period(space, j)))
            gap = fmin(gap, way_round(type, space->periods[j], to, from));
        if (space->metric == METRIC_MANHATTAN)
            key = scalar_round(type, key + gap);
        else if (space->metric == METRIC_CHEBYSHEV)
            key = fmax(key, gap);
        else
            key =
                type == SCALAR_F32 ? fmaf((float)gap, (float)gap, (float)key) : fma(gap, gap, key);
    }
    return key;
}

double scan_distance(const struct points *points, double key)
{
    const struct key_converter converter = key_converter_for(&points->space);
    union {
        float f32;
        double f64;
    } value = {0};
    scalar_set(converter.type, &value, 0, key);
    keys_to_distances(&converter, &value, &value, 1);
    return scalar_get(converter.type, &value, 0);
}

static bool is_wanted(const struct points *points, const struct scan_query *query, size_t point,
                      double key)
{
    return points->ids[point] != query->exclude_id &&
           scan_distance(points, key) <= scalar_round(points->space.type, query->max_distance);
}

/* A row of results, as a heap with the last neighbour on top. */
struct heap {
    enum scalar type;
    void *keys;
    uint32_t *ids;
};

struct found {
    double key;
    uint32_t id;
};

static bool is_before(struct found a, struct found b)
{
    return a.key < b.key || (a.key == b.key && a.id < b.id);
}

static struct found heap_get(struct heap heap, size_t at)
{
    return (struct found){scalar_get(heap.type, heap.keys, at), heap.ids[at]};
}

static void heap_set(struct heap heap, size_t at, struct found found)
{
    scalar_set(heap.type, heap.keys, at, found.key);
    heap.ids[at] = found.id;
}

static void heap_push(struct heap heap, size_t count, struct found found)
{
    size_t at = count;
    for (; at > 0 && is_before(heap_get(heap, (at - 1) / 2), found); at = (at - 1) / 2)
        heap_set(heap, at, heap_get(heap, (at - 1) / 2));
    heap_set(heap, at, found);
}

static void heap_replace_top(struct heap heap, size_t count, struct found found)
{
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(heap_get(heap, child), heap_get(heap, child + 1));
        if (!is_before(found, heap_get(heap, child)))
            break;
        heap_set(heap, at, heap_get(heap, child));
    }
    heap_set(heap, at, found);
}

uint32_t scan_nearest(const struct points *points, const struct scan_query *query, void *keys,
                      uint32_t *ids)
{
    struct heap heap = {.type = points->space.type, .keys = keys};
    heap.ids = ids;
    uint32_t count = 0;
    for (size_t point = 0; query->k > 0 && point < points->count; point++) {
        struct found found = {key_between(points, point, query->coordinates), points->ids[point]};
        if ((count == query->k && !is_before(found, heap_get(heap, 0))) ||
            !is_wanted(points, query, point, found.key))
            continue;
        if (count < query->k)
            heap_push(heap, count++, found);
        else
            heap_replace_top(heap, count, found);
    }
    for (uint32_t left = count; left-- > 1;) {
        struct found last = heap_get(heap, 0);
        heap_replace_top(heap, left, heap_get(heap, left));
        heap_set(heap, left, last);
    }
    return count;
}

uint32_t scan_count(const struct points *points, const struct scan_query *query)
{
    uint32_t count = 0;
    for (size_t point = 0; point < points->count; point++)
        count += is_wanted(points, query, point, key_between(points, point, query->coordinates));
    return count;
}

void scan_pairs(const struct points *points, const struct scan_query *query, const double *edges,
                size_t count, uint64_t *totals)
{
    for (size_t point = 0; point < points->count; point++) {
        double distance = scan_distance(points, key_between(points, point, query->coordinates));
        size_t bin = count;
        while (bin > 0 && distance < scalar_round(points->space.type, edges[bin - 1]))
            bin--;
        if (bin < count && points->ids[point] != query->exclude_id)
            totals[bin]++;
    }
}

double scan_value(const struct points *points, size_t point, uint32_t column)
{
    return uncentred(points->space.type, points_get(points, point, column),
                     space_period(&points->space, column));
}

static bool is_inside(const struct points *points, size_t point, const struct scan_range *ranges,
                      size_t count)
{
    enum scalar type = points->space.type;
    for (const struct scan_range *range = ranges; range < ranges + count; range++) {
        double value = scan_value(points, point, range->column);
        if (value < scalar_round(type, range->low) || value >= scalar_round(type, range->high))
            return false;
    }
    return true;
}

void scan_column(const struct points *points, uint32_t column, const struct scan_range *ranges,
                 size_t range_count, const double *edges, size_t edge_count, uint64_t *totals)
{
    for (size_t point = 0; point < points->count; point++) {
        double value = scan_value(points, point, column);
        size_t passed = 0;
        for (size_t step = (size_t)1 << 31; step > 0; step /= 2) {
            if (passed + step <= edge_count &&
                value >= scalar_round(points->space.type, edges[passed + step - 1]))
                passed += step;
        }
        totals[passed] += is_inside(points, point, ranges, range_count);
    }
}

bool scan_matches(enum scalar type, uint32_t k, const void *keys, const uint32_t *ids,
                  uint32_t true_count, const void *true_keys, const uint32_t *true_ids,
                  struct error *error)
{
    size_t size = scalar_size(type);
    for (uint32_t rank = 0; rank < true_count; rank++) {
        if (ids[rank] != true_ids[rank] || memcmp((const char *)keys + rank * size,
                                                  (const char *)true_keys + rank * size, size) != 0)
            return FAIL(error, ERROR_WRONG_ANSWER,
                        "rank %u is id %u at key %a, but a scan finds %u at %a", rank, ids[rank],
                        scalar_get(type, keys, rank), true_ids[rank],
                        scalar_get(type, true_keys, rank));
    }
    for (uint32_t rank = true_count; rank < k; rank++) {
        if (ids[rank] != UINT32_MAX)
            return FAIL(error, ERROR_WRONG_ANSWER,
                        "rank %u is id %u, but a scan finds only %u neighbours", rank, ids[rank],
                        true_count);
    }
    return true;
}
