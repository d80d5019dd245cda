#include "daemon/index/scan.h"

#include <math.h>
#include <string.h>

#include "base/brute_force.h"

static struct brute_metric metric_of(const struct space *space)
{
    enum brute_norm norm = space->metric == METRIC_MANHATTAN   ? BRUTE_SUM
                           : space->metric == METRIC_CHEBYSHEV ? BRUTE_LARGEST
                           : space->metric == METRIC_DOT       ? BRUTE_DOT
                                                               : BRUTE_SQUARES;
    return (struct brute_metric){space->type, space->dimensions, norm, space->periods};
}

static double key_to(const struct points *points, size_t point, const struct scan_query *query,
                     double bound)
{
    const struct brute_metric metric = metric_of(&points->space);
    return brute_key(&metric, query->coordinates, points_row(points, point), bound);
}

double scan_distance(const struct points *points, double key)
{
    const struct key_converter converter = key_converter_for(&points->space);
    return scalar_round(converter.type, key_to_distance(&converter, key));
}

static bool is_wanted(const struct points *points, const struct scan_query *query, size_t point,
                      double key)
{
    return points_id(points, point) != query->exclude_id &&
           scan_distance(points, key) <= scalar_round(points->space.type, query->max_distance);
}

uint32_t scan_nearest(const struct points *points, const struct scan_query *query, void *keys,
                      uint32_t *ids)
{
    struct brute_top top = {points->space.type, query->k, .keys = keys};
    top.ids = ids;
    for (size_t point = 0; query->k > 0 && point < points->count; point++) {
        double bound = brute_top_bound(&top), key = key_to(points, point, query, bound);
        if (key < bound && is_wanted(points, query, point, key))
            brute_top_offer(&top, (struct brute_hit){key, .id = points_id(points, point)});
    }
    brute_top_sort(&top);
    const struct key_converter converter = key_converter_for(&points->space);
    keys_to_bits(&converter, keys, top.count);
    return top.count;
}

uint32_t scan_count(const struct points *points, const struct scan_query *query)
{
    uint32_t count = 0;
    for (size_t point = 0; point < points->count; point++)
        count += is_wanted(points, query, point, key_to(points, point, query, INFINITY));
    return count;
}

void scan_pairs(const struct points *points, const struct scan_query *query, const double *edges,
                size_t count, uint64_t *totals)
{
    for (size_t point = 0; point < points->count; point++) {
        double distance = scan_distance(points, key_to(points, point, query, INFINITY));
        size_t bin = brute_bin(points->space.type, edges, count, distance);
        if (bin < count && points_id(points, point) != query->exclude_id)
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
        totals[brute_bin(points->space.type, edges, edge_count, value)] +=
            is_inside(points, point, ranges, range_count);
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
