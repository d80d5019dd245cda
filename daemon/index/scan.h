/* The plain scan that defines every answer, over a table of points. It shares no code with the
 * kernels or the tree, and compares distances, where they compare keys. */
#ifndef DAEMON_INDEX_SCAN_H
#define DAEMON_INDEX_SCAN_H

#include "daemon/index/points.h"

/* The error of a disagreement with the scan. No failure of a device or an allocation has it. */
#define ERROR_WRONG_ANSWER ERROR_UNSUPPORTED

struct scan_query {
    const void *coordinates; /* as the points are stored */
    uint32_t k;
    double max_distance; /* or INFINITY */
    uint32_t exclude_id; /* an id to leave out, or UINT32_MAX */
};

/* The distance that a key reports. */
double scan_distance(const struct points *points, double key);

/* Writes up to k neighbours, nearest first, with their keys' bits. Returns how many. */
uint32_t scan_nearest(const struct points *points, const struct scan_query *query, void *keys,
                      uint32_t *ids);

/* Counts the points within the maximum distance. This and scan_pairs() ignore k. */
uint32_t scan_count(const struct points *points, const struct scan_query *query);

/* Adds each point to the total of the first edge that it is below. */
void scan_pairs(const struct points *points, const struct scan_query *query, const double *edges,
                size_t count, uint64_t *totals);

/* A point's value in a column, as a histogram counts it. */
double scan_value(const struct points *points, size_t point, uint32_t column);

/* The values of a column from `low` to before `high`. */
struct scan_range {
    uint32_t column;
    double low, high;
};

/* Adds each point that is inside all the ranges to the total of the first edge that its value is
 * below, or else to one total more. */
void scan_column(const struct points *points, uint32_t column, const struct scan_range *ranges,
                 size_t range_count, const double *edges, size_t edge_count, uint64_t *totals);

/* Compares a device's row of k results with what a scan found, bit for bit. */
bool scan_matches(enum scalar type, uint32_t k, const void *keys, const uint32_t *ids,
                  uint32_t true_count, const void *true_keys, const uint32_t *true_ids,
                  struct error *error);

#endif
