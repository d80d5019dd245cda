/* Tells which queries need which chunks of a tree. The tree here is the top tree, whose nodes hold
 * a box for each chunk. A work-item serves a query.
 *
 * Defines: those of search.h and workgroup.h. */
#include "kernels/lib/box.h"
#include "kernels/lib/workgroup.h"
#include "kernels/select/select.h"

#define ROUTE_ARGUMENTS                                                \
    SEARCH_ARGUMENTS, uint rule, global uint *restrict nearest_chunks, \
        global const struct key_range *restrict key_ranges,            \
        global const struct select_state *restrict selections

/* A query, and the last neighbour that it wants in this pass. */
typedef struct {
    projected_query projected;
    neighbour last;
    uint done; /* a chunk that it has searched already, or NO_CHUNK */
} chunk_query;

INLINE neighbour chunk_lower_bound(search in, uint chunk, const chunk_query *query)
{
    return box_lower_bound(chunk % TILE, in, (cursor){chunk / TILE, 0}, &query->projected);
}

INLINE void load_position(chunk_query *query, search in, uint row)
{
    load_projected(&query->projected, in, row);
    note_tiles_read(&query->projected, PLAIN_BOXES_AFTER + 1);
}

/* For any rule but CHUNK_NEAREST. Returns false if the query wants nothing. */
INLINE bool load_target(chunk_query *query, search in, uint row, uint rule,
                        global const uint *nearest_chunks,
                        global const struct key_range *key_ranges,
                        global const struct select_state *selections)
{
    load_position(query, in, row);
    if (rule == CHUNK_WITHIN_BOUND) {
        query->last = stored_bound(in, params_of(in, row));
        query->done = nearest_chunks[row];
        return true;
    }
    global const struct key_range *key_range =
        rule == CHUNK_IN_SELECTION ? &selections[row].left : &key_ranges[row];
    query->last = LAST_OF(*key_range);
    query->done = NO_CHUNK;
    return key_range->results > 0 && !before(query->last, FIRST_OF(*key_range));
}

INLINE bool reaches(search in, uint chunk, const chunk_query *query)
{
    return chunk != query->done && !before(query->last, chunk_lower_bound(in, chunk, query));
}

INLINE uint nearest_chunk(search in, uint chunks, const chunk_query *query)
{
    neighbour best = chunk_lower_bound(in, 0, query);
    uint nearest = 0;
    for (uint chunk = 1; chunk < chunks; chunk++) {
        neighbour lower = chunk_lower_bound(in, chunk, query);
        nearest = before(lower, best) ? chunk : nearest;
        best = either(before(lower, best), lower, best);
    }
    return nearest;
}

/* Marks the chunks that any of `count` queries from the `first` needs; `wanted` starts at zero.
 * With CHUNK_NEAREST it also notes each query's nearest among the full chunks, since a short one
 * may be too small to give a bound. */
GROUP_KERNEL mark_chunks(ROUTE_ARGUMENTS, uint first, uint count, uint chunks, uint full_chunks,
                         global uint *restrict wanted)
{
    const search in = SEARCH;
    EACH_OWN (nth, count) {
        uint row = first + nth;
        chunk_query query;
        if (rule == CHUNK_NEAREST) {
            load_position(&query, in, row);
            wanted[nearest_chunks[row] = nearest_chunk(in, full_chunks, &query)] = 1;
        } else if (load_target(&query, in, row, rule, nearest_chunks, key_ranges, selections)) {
            for (uint chunk = 0; chunk < chunks; chunk++) {
                if (reaches(in, chunk, &query))
                    wanted[chunk] = 1;
            }
        }
    }
}

/* Lists the queries that still need a chunk. They keep roughly to their `order`, which may be
 * null. */
GROUP_KERNEL gather_queries(ROUTE_ARGUMENTS, uint chunk, global const uint *restrict order,
                            global struct round_counters *restrict counters,
                            global uint *restrict gathered)
{
    const search in = SEARCH;
    EACH_OWN (position, query_count) {
        uint row = order ? order[position] : position;
        chunk_query query;
        if (rule == CHUNK_NEAREST
                ? nearest_chunks[row] == chunk
                : load_target(&query, in, row, rule, nearest_chunks, key_ranges, selections) &&
                      reaches(in, chunk, &query))
            gathered[atomic_inc(&counters->unfinished)] = row;
    }
}
