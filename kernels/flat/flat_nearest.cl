/* The k nearest in a flat index, for any k: see flat.h. A work-group takes a query.
 *
 * Defines: those of flat.h. GROUP divides RADIX_BINS. */
#include "kernels/flat/flat.h"
#include "kernels/flat/margin.h"
#include "kernels/select/sort.h"

/* ---- A radix select within a work-group ---- */

#define OWN_BINS (RADIX_BINS / GROUP)

typedef struct {
    uint bins[RADIX_BINS], sums[GROUP];
    /* The bin that has the last result; the points before it, and those in it. */
    uint kept, nearer, count;
    uint filled;
} workspace;

INLINE void count_by_radix(local workspace *room, neighbour_list list, struct key_range left,
                           uint shift)
{
    EACH_LISTED (at, list) {
        neighbour point = neighbour_at(list, at);
        if (is_in_range(point, left))
            local_inc(&room->bins[bin_of(point, FIRST_OF(left), LAST_OF(left), shift)]);
    }
}

/* Notes the bin that has the last of that many points, or the farthest bin if there are too few. */
INLINE void find_last_bin(local workspace *room, uint wanted)
{
    uint nearest = LAST_BIN - get_local_id(0) * OWN_BINS, own = 0, total;
    for (uint i = 0; i < OWN_BINS; i++)
        own += room->bins[nearest - i];
    uint nearer = group_scan(room->sums, own, &total);
    for (uint i = 0; i < OWN_BINS; i++) {
        uint count = room->bins[nearest - i];
        if (nearer < wanted && (count >= wanted - nearer || i == nearest)) {
            room->kept = nearest - i;
            room->nearer = nearer;
            room->count = count;
        }
        nearer += count;
    }
    group_barrier(CLK_LOCAL_MEM_FENCE);
}

/* Where the range would end if it kept only its `results` of the two lists, and up to `spare` more.
 * The loop must have one exit: with two, PoCL 7.1 runs the code after it twice. */
INLINE neighbour select_last(local workspace *room, struct key_range left, uint spare,
                             neighbour_list list, neighbour_list other)
{
    do {
        uint shift = shift_for(left);
        for (uint bin = get_local_id(0); bin < RADIX_BINS; bin += GROUP)
            room->bins[bin] = 0;
        group_barrier(CLK_LOCAL_MEM_FENCE);
        count_by_radix(room, list, left, shift);
        count_by_radix(room, other, left, shift);
        group_barrier(CLK_LOCAL_MEM_FENCE);
        find_last_bin(room, left.results);
        keep_bin(&left, room->kept, shift);
        left.results -= room->nearer;
    } while (sub_sat(room->count, left.results) > spare);
    return LAST_OF(left);
}

/* ---- Between two rounds of the filter ---- */

/* A bound is good enough with at most one in this many points to spare. */
#define TIGHT 32

/* The k-th least of the candidates' largest keys is a bound, and needs no exact key. A list that
 * has overflowed still gives one, for the retry. */
GROUP_KERNEL flat_tighten(FLAT_ARGUMENTS)
{
    local workspace room;
    global struct flat_query *query = OWN_QUERY;
    global uint2 *own = candidates + get_group_id(0) * capacity;
    global bits *largest = keys + get_group_id(0) * capacity;
    const neighbour_list list = {largest, (global uint *)own, 2, min(query->candidates, capacity)};
    struct key_range range = query->range;
    struct query_test test = tests[get_group_id(0)];
    EACH_LISTED (at, list)
        largest[at] = largest_key(query, centre, test, point_terms[own[at].x], as_float(own[at].y));
    if (get_local_id(0) == 0)
        room.filled = 0;

    /* The list has positions and no ids, so any of them may be the one that is left out. And if the
     * range does not start at the nearest point, any may lie before it. */
    bool starts_late = range.first_key > 0 || range.first_id > 0;
    range.results = starts_late ? NO_ID : range.results + (range.excluded_id != NO_ID);
    range.excluded_id = NO_ID;
    bits bound = select_last(&room, range, range.results / TIGHT, list, (neighbour_list){0}).key;

    test = test_for(query, centre, bound);
    for (uint first = 0; first < list.count; first += GROUP) {
        uint at = first + get_local_id(0);
        uint2 entry = own[min(at, list.count - 1)];
        struct point_terms terms = point_terms[entry.x];
        group_barrier(CLK_GLOBAL_MEM_FENCE);
        if (at < list.count && !IS_BEYOND(test, as_float(entry.y), terms.error, terms.own))
            own[local_inc(&room.filled)] = entry;
    }
    group_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) > 0)
        return;
    query->peak = room_needed(query);
    query->candidates = room.filled;
    query->range.last_id = bound < range.last_key ? NO_ID : range.last_id;
    query->range.last_key = bound;
    tests[get_group_id(0)] = test;
}

/* ---- The sink ---- */

/* Merges the candidates into the results, which are in order. Those start with all bits set. */
GROUP_KERNEL flat_merge(FLAT_ARGUMENTS)
{
    local workspace room;
    const search in = SEARCH;
    const neighbour_list list = OPEN_LIST;
    struct key_range range = OWN_QUERY->range;
    global bits *found_keys = in.found_keys + range.first_result;
    global uint *found_ids = in.found_ids + range.first_result;
    const neighbour_list results = {found_keys, found_ids, 1, list.count > 0 ? range.results : 0};
    if (get_local_id(0) == 0)
        room.filled = 0;

    neighbour last = select_last(&room, range, 0, list, results);
    range.last_key = last.key;
    range.last_id = last.id;
    EACH_LISTED (at, results) {
        if (!before(last, neighbour_at(results, at)))
            local_inc(&room.filled);
    }
    group_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    EACH_LISTED (at, list) {
        if (is_in_range(neighbour_at(list, at), range))
            set_result(in, range.first_result + local_inc(&room.filled), neighbour_at(list, at));
    }
    group_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    sort_results(found_keys, found_ids, room.filled);
    if (get_local_id(0) == 0)
        OWN_QUERY->range = range;
}
