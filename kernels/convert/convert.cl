/* Turns the rows of one request into a batch's queries, and its results into the arrays of a reply.
 * One program serves every index, so types and metrics are arguments.
 *
 * Defines: those of workgroup.h. */
#include "kernels/lib/space.h"
#include "kernels/lib/workgroup.h"

/* ---- Queries ---- */

/* A tile has that many `lanes`. */
#define QUERY_ARGUMENTS                                                         \
    uint type, uint dimensions, uint lanes, global const uchar *restrict tiles, \
        global uchar *restrict input, uint first_query, uint count

static global void *query_at(global uchar *input, uint type, uint dimensions, size_t query)
{
    return input + query * dimensions * scalar_size(type);
}

static double tile_get(global const uchar *tiles, uint type, uint dimensions, uint lanes,
                       uint position, uint j)
{
    return scalar_get(type, tiles,
                      ((size_t)(position / lanes) * dimensions + j) * lanes + position % lanes);
}

/* As space_store(), for one row. Each value is read once, from the device's own copy. */
static bool store_row(struct row_format format, global const void *row, uint type, uint dimensions,
                      global const void *periods, global void *point)
{
    for (uint j = 0; j < (format.metric == METRIC_SPHERE ? 2 : dimensions); j++) {
        double value = scalar_get(format.type, row, j);
        if (!coordinate_is_valid(format.rounding, value))
            return false;
        value = scalar_round(format.rounding, value);
        scalar_set(type, point, j, periods ? centred(value, scalar_get(type, periods, j)) : value);
    }
    return format.metric == METRIC_SPHERE
               ? to_unit_vector(format.type, row, point)
               : format.metric != METRIC_COSINE || to_unit_length(type, point, dimensions);
}

/* An invalid row is noted, and replaced by the tree's first point, for which any search ends soon.
 */
GROUP_KERNEL convert_rows(QUERY_ARGUMENTS, struct row_format format,
                          global const uchar *restrict rows, global const uchar *restrict periods,
                          global struct conversion_outcome *outcomes, uint nth)
{
    uint columns = format.metric == METRIC_SPHERE ? 2 : dimensions;
    EACH_OWN (row, count) {
        global void *point = query_at(input, type, dimensions, first_query + row);
        if (store_row(format, rows + (size_t)row * columns * scalar_size(format.type), type,
                      dimensions, periods, point))
            continue;
        atomic_min(&outcomes[nth].first_invalid, row);
        for (uint j = 0; j < dimensions; j++)
            scalar_set(type, point, j, tile_get(tiles, type, dimensions, lanes, 0, j));
    }
}

/* For a self-join, with a work-item for each coordinate. A skipped row is replaced likewise. */
GROUP_KERNEL gather_rows(QUERY_ARGUMENTS, global const uint *restrict positions, uint first_row)
{
    global void *points = query_at(input, type, dimensions, first_query);
    EACH_OWN (at, count * dimensions) {
        uint position = positions[first_row + at / dimensions];
        scalar_set(type, points, at,
                   tile_get(tiles, type, dimensions, lanes, position == NO_ID ? 0 : position,
                            at % dimensions));
    }
}

/* ---- Results ----
 *
 * A work-group takes GROUP queries. A self-join that may meet skipped rows has `positions`. */

#define RESULT_ARGUMENTS                                                              \
    uint type, global const struct batch_header *restrict output, uint result_count,  \
        uint first_result, uint k, uint count, global const uint *restrict positions, \
        uint first_row, struct reply_format format, global uchar *restrict reply

#define FOUND_KEYS ((global const uchar *)(output + 1) + (size_t)first_result * scalar_size(type))
#define FOUND_IDS                                               \
    ((global const uint *)((global const uchar *)(output + 1) + \
                           result_count * scalar_size(type)) +  \
     first_result)

static uint count_row(global const uint *ids, uint k, global const uint *positions, uint first_row,
                      uint row)
{
    uint low = 0, high = positions && positions[first_row + row] == NO_ID ? 0 : k;
    /* Padding is at the end, and most rows have none. */
    for (uint tried = high - 1; low < high; tried = (low + high) / 2) {
        if (ids[row * k + tried] != NO_ID)
            low = tried + 1;
        else
            high = tried;
    }
    return low;
}

static void write_key(struct reply_format format, global uchar *reply, uint type, uint at,
                      double key)
{
    if (format.starts[REPLY_KEYS] != NO_ARRAY)
        scalar_set(type, reply + format.starts[REPLY_KEYS], at, key);
    if (format.starts[REPLY_DISTANCES] != NO_ARRAY)
        scalar_set(type, reply + format.starts[REPLY_DISTANCES], at,
                   metric_distance(format.metric, as_double(format.half_turn), key));
}

GROUP_KERNEL write_kth(RESULT_ARGUMENTS)
{
    uint row = get_global_id(0);
    if (row < count)
        write_key(format, reply, type, row,
                  count_row(FOUND_IDS, k, positions, first_row, row) == k
                      ? key_get(format.metric, type, FOUND_KEYS, row * k + k - 1)
                      : INFINITY);
}

/* Writes the counts, each query's start among its work-group's neighbours, and their total. */
GROUP_KERNEL count_neighbours(RESULT_ARGUMENTS, global uint *restrict starts,
                              global uint *restrict totals)
{
    local uint sums[GROUP];
    uint row = get_global_id(0), total;
    uint own = row < count ? count_row(FOUND_IDS, k, positions, first_row, row) : 0;
    uint start = group_scan(sums, own, &total);
    if (row < count) {
        ((global uint *)(reply + format.starts[REPLY_COUNTS]))[row] = own;
        starts[row] = start;
    }
    if (get_local_id(0) == 0)
        totals[get_group_id(0)] = total;
}

/* Writes the neighbours end to end. */
GROUP_KERNEL write_neighbours(RESULT_ARGUMENTS, global const uint *restrict starts,
                              global const uint *restrict totals,
                              global const long *restrict labels,
                              global struct conversion_outcome *outcomes, uint nth)
{
    local uint sums[GROUP];
    uint group = get_group_id(0), own = 0, earlier;
    for (uint other = get_local_id(0); other < group; other += GROUP)
        own += totals[other];
    group_scan(sums, own, &earlier);
    if (group == get_num_groups(0) - 1 && get_local_id(0) == 0)
        outcomes[nth].neighbours = earlier + totals[group];

    global const uint *counts = (global const uint *)(reply + format.starts[REPLY_COUNTS]);
    uint end = min((group + 1) * GROUP, count) * k;
    for (uint result = group * GROUP * k + get_local_id(0); result < end; result += GROUP) {
        uint row = result / k, rank = result % k;
        if (rank >= counts[row])
            continue;
        uint at = earlier + starts[row] + rank, id = FOUND_IDS[result];
        if (format.starts[REPLY_IDS] != NO_ARRAY)
            ((global uint *)(reply + format.starts[REPLY_IDS]))[at] = id;
        if (format.starts[REPLY_LABELS] != NO_ARRAY)
            ((global long *)(reply + format.starts[REPLY_LABELS]))[at] = labels[id];
        write_key(format, reply, type, at, key_get(format.metric, type, FOUND_KEYS, result));
    }
}
