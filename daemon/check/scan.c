#include "daemon/check/scan.h"

#include <math.h>
#include <string.h>

/* Widening a float32 key changes neither its value nor its order. */
static double key_between(const struct points *points, size_t point, const void *query)
{
    size_t first = point * points->dimensions;
    if (points->type == SCALAR_F32) {
        float key = 0;
        for (size_t j = 0; j < points->dimensions; j++) {
            float gap = ((const float *)points->values)[first + j] - ((const float *)query)[j];
            key = fmaf(gap, gap, key);
        }
        return key;
    }
    double key = 0;
    for (size_t j = 0; j < points->dimensions; j++) {
        double gap = ((const double *)points->values)[first + j] - ((const double *)query)[j];
        key = fma(gap, gap, key);
    }
    return key;
}

static bool within(enum scalar type, double key, double radius)
{
    return type == SCALAR_F32 ? sqrtf((float)key) <= (float)radius : sqrt(key) <= radius;
}

uint32_t scan_nearest(const struct points *points, const struct scan_query *query, void *keys,
                      uint32_t *ids)
{
    enum scalar type = points->type;
    uint32_t count = 0;
    /* Ids ascend, so among equal keys the first to come stays ahead. */
    for (size_t point = 0; point < points->count; point++) {
        double key = key_between(points, point, query->coordinates);
        if (count == query->k && key >= scalar_get(type, keys, count - 1))
            continue;
        if (points->ids[point] == query->own || !within(type, key, query->max_distance))
            continue;
        uint32_t rank = count < query->k ? count++ : count - 1;
        for (; rank > 0 && key < scalar_get(type, keys, rank - 1); rank--) {
            scalar_set(type, keys, rank, scalar_get(type, keys, rank - 1));
            ids[rank] = ids[rank - 1];
        }
        scalar_set(type, keys, rank, key);
        ids[rank] = points->ids[point];
    }
    return count;
}

bool scan_matches(enum scalar type, uint32_t k, const void *keys, const uint32_t *ids,
                  uint32_t true_count, const void *true_keys, const uint32_t *true_ids,
                  struct error *error)
{
    size_t size = scalar_size(type);
    for (uint32_t rank = 0; rank < true_count; rank++) {
        if (ids[rank] != true_ids[rank] || memcmp((const char *)keys + rank * size,
                                                  (const char *)true_keys + rank * size, size) != 0)
            return FAIL(error, ERROR_DEVICE,
                        "rank %u is id %u at key %a, but a scan finds %u at %a", rank, ids[rank],
                        scalar_get(type, keys, rank), true_ids[rank],
                        scalar_get(type, true_keys, rank));
    }
    for (uint32_t rank = true_count; rank < k; rank++) {
        if (ids[rank] != UINT32_MAX)
            return FAIL(error, ERROR_DEVICE,
                        "rank %u is id %u, but a scan finds only %u neighbours", rank, ids[rank],
                        true_count);
    }
    return true;
}
