/* The scan of a flat index. Each query has a list of candidates, of one capacity for all:
 *
 *   flat_begin    quantises the queries, and empties their lists
 *   flat_filter   multiplies them with some panels of points, and lists each that may be in range
 *   flat_tighten  for the k nearest, after each such round: lowers the bound, and weeds the list
 *   flat_keys     gives the candidates their exact keys and ids
 *   a sink        an op's kernel, which adds those that are in range to its results
 *
 * A query whose list overflows reaches no sink. It is scanned again with fewer others and more
 * room, or in the end by flat_all_keys, which makes every point a candidate.
 *
 * Defines: those of search.h and workgroup.h. */
#ifndef KERNELS_FLAT_FLAT_H
#define KERNELS_FLAT_FLAT_H

#include "kernels/lib/search.h"
#include "kernels/lib/workgroup.h"
#include "kernels/select/select.h"

/* Each kernel of a scan starts with these. `scanned` and `tests` have an entry for each of `count`
 * queries, and `candidates` and `keys` have `capacity`. A candidate is a point's position and its
 * product, until flat_keys puts its id in place of the position. */
#define FLAT_ARGUMENTS                                                                            \
    SEARCH_ARGUMENTS, global const real *restrict centre, uint point_count,                       \
        global const struct point_terms *restrict point_terms,                                    \
        global struct flat_query *restrict scanned, global struct query_test *restrict tests,     \
        uint count, uint capacity, global uint2 *restrict candidates, global bits *restrict keys, \
        global struct round_counters *restrict counters,                                          \
        global struct flat_retry *restrict retries

/* Loops over this work-group's part of a launch's jobs. */
#define EACH_JOB(job) \
    for (uint job = first_job + get_group_id(0); job < end_job; job += get_num_groups(0))

/* Four of a row's coordinates, from a multiple of four, and zeros after its end. */
INLINE real4 read_columns(global const real *row, uint first)
{
#if PTX && DIMENSIONS % 4 == 0
    if (first < DIMENSIONS) /* vload4() would not assume that they are aligned */
        return *(global const real4 *)(row + first);
#endif
    if (first + 4 <= DIMENSIONS)
        return vload4(0, row + first);
    return (real4)(first < DIMENSIONS ? row[first] : 0, first + 1 < DIMENSIONS ? row[first + 1] : 0,
                   first + 2 < DIMENSIONS ? row[first + 2] : 0, 0);
}

/* A query's candidates, once they have their keys; or its results. */
typedef struct {
    global const bits *keys;
    global const uint *ids;
    uint id_stride, count;
} neighbour_list;

INLINE neighbour neighbour_at(neighbour_list list, uint at)
{
    return neighbour_of(list.keys[at], list.ids[at * list.id_stride]);
}

INLINE bool is_in_range(neighbour point, struct key_range range)
{
    return !before(point, FIRST_OF(range)) && !before(LAST_OF(range), point) &&
           point.id != range.excluded_id;
}

/* Loops over this work-item's part of a list. */
#define EACH_LISTED(at, list) for (uint at = get_local_id(0); at < (list).count; at += GROUP)

INLINE uint room_needed(global const struct flat_query *query)
{
    return max(query->candidates, query->peak);
}

INLINE bool has_overflowed(global const struct flat_query *query, uint capacity)
{
    return room_needed(query) > capacity;
}

/* For a sink, whose work-group takes a query. One that has overflowed gets an empty list, and is
 * added to the retries. */
INLINE neighbour_list open_list(global const struct flat_query *query, uint capacity,
                                global const uint2 *entries, global const bits *keys,
                                global struct round_counters *counters,
                                global struct flat_retry *retries, global struct trace *traces)
{
    uint count = has_overflowed(query, capacity) ? 0 : query->candidates;
    if (get_local_id(0) == 0 && has_overflowed(query, capacity)) {
        retries[atomic_inc(&counters->unfinished)] =
            (struct flat_retry){query->range.last_key, query->row};
        atomic_add(&counters->overflow, min(room_needed(query), MAX_CAPACITY + 1) / PANEL);
    }
    if (get_local_id(0) == 0 && traces) {
        traces[query->row].backend = VECTOR ? BACKEND_VECTOR : PTX ? BACKEND_PTX : BACKEND_PORTABLE;
        traces[query->row].passed += count;
        traces[query->row].passes++;
    }
    size_t first = get_group_id(0) * capacity;
    return (neighbour_list){keys + first, (global const uint *)(entries + first), 2, count};
}

#define OWN_QUERY (scanned + get_group_id(0))
#define OPEN_LIST open_list(OWN_QUERY, capacity, candidates, keys, counters, retries, traces)

#endif
