/* Tells which queries need which chunks of a tree. The tree here is the chunks' map, whose nodes
 * hold a box for each chunk: see daemon/index/chunk.h. A work-item serves a query.
 *
 * Defines: those of search.h and groups.h. */
#include "kernels/lib/box.h"
#include "kernels/lib/workgroup.h"
#include "kernels/select/select.h"

#define CALL_ARGUMENTS                                        \
    SEARCH_ARGUMENTS, uint call, global uint *restrict homes, \
        global const struct key_range *restrict key_ranges,   \
        global const struct sieve *restrict sieves

/* A query, and what it is after in this pass. */
typedef struct {
    query_place place;
    neighbour last;
    uint done; /* a chunk that it has no more use for, or NO_CHUNK */
} seeker;

INLINE neighbour chunk_front(search in, uint chunk, const seeker *who)
{
    return box_front(chunk % TILE, in, (cursor){chunk / TILE, 0}, &who->place);
}

INLINE void take_place(seeker *who, search in, uint row)
{
    load_place(&who->place, in, row);
    note_effort(&who->place, WARY_TILES + 1);
}

/* For any call but CALL_HOME. Returns false if the query is after nothing. */
INLINE bool seek(seeker *who, search in, uint row, uint call, global const uint *homes,
                 global const struct key_range *key_ranges, global const struct sieve *sieves)
{
    take_place(who, in, row);
    if (call == CALL_BOUND) {
        who->last = stored_bound(in, question_of(in, row));
        who->done = homes[row];
        return true;
    }
    global const struct key_range *key_range =
        call == CALL_SIEVE ? &sieves[row].left : &key_ranges[row];
    who->last = LAST_OF(*key_range);
    who->done = NO_CHUNK;
    return key_range->results > 0 && !before(who->last, FIRST_OF(*key_range));
}

INLINE bool reaches(search in, uint chunk, const seeker *who)
{
    return chunk != who->done && !before(who->last, chunk_front(in, chunk, who));
}

INLINE uint nearest_chunk(search in, uint chunks, const seeker *who)
{
    neighbour best = chunk_front(in, 0, who);
    uint nearest = 0;
    for (uint chunk = 1; chunk < chunks; chunk++) {
        neighbour front = chunk_front(in, chunk, who);
        nearest = before(front, best) ? chunk : nearest;
        best = either(before(front, best), front, best);
    }
    return nearest;
}

/* Marks the chunks that any of `count` queries from the `first` needs; `wanted` starts at zero.
 * With CALL_HOME it also gives each query its home among the full chunks, since a short one may be
 * too small to give a bound. */
GROUP_KERNEL survey(CALL_ARGUMENTS, uint first, uint count, uint chunks, uint full_chunks,
                    global uint *restrict wanted)
{
    const search in = SEARCH;
    EACH_OWN (nth, count) {
        uint row = first + nth;
        seeker who;
        if (call == CALL_HOME) {
            take_place(&who, in, row);
            wanted[homes[row] = nearest_chunk(in, full_chunks, &who)] = 1;
        } else if (seek(&who, in, row, call, homes, key_ranges, sieves)) {
            for (uint chunk = 0; chunk < chunks; chunk++) {
                if (reaches(in, chunk, &who))
                    wanted[chunk] = 1;
            }
        }
    }
}

/* Fills a chunk's buffer with the queries that still need it. They keep roughly to their `order`,
 * which may be null. */
GROUP_KERNEL summon(CALL_ARGUMENTS, uint chunk, global const uint *restrict order,
                    global struct tally *restrict tally, global uint *restrict summoned)
{
    const search in = SEARCH;
    EACH_OWN (turn, query_count) {
        uint row = order ? order[turn] : turn;
        seeker who;
        if (call == CALL_HOME
                ? homes[row] == chunk
                : seek(&who, in, row, call, homes, key_ranges, sieves) && reaches(in, chunk, &who))
            summoned[atomic_inc(&tally->unfinished)] = row;
    }
}
