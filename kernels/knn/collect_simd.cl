/* Pairs each unfinished query with the next leaves that its bound reaches, as enlist_lanes.cl does
 * for GPUs.
 *
 * Defines: those of search.h and groups.h. */
#include "kernels/lib/tree_simd.h"

GROUP_KERNEL enlist(ENLIST_ARGUMENTS)
{
    const search in = SEARCH;
    EACH_OWN (turn, count) {
        uint row = rows[first + turn];
        global struct bookmark *mark = bookmarks + row;
        query_place place;
        load_place(&place, in, row);
        note_effort(&place, TILES_BEFORE(quota));
        neighbour bound = stored_bound(in, question_of(in, row));

        tickets trail[MAX_LEVELS - 1];
        cursor at = resume(in, mark, trail, &place, bound);
        uint leaves[MAX_QUOTA], wanted = 0;
        for (uint nodes = 0; wanted < quota && nodes < NODES_FOR(quota);) {
            uint next = take_next(&trail[at.depth]);
            if (next == SPENT) {
                if (at.depth == 0)
                    break;
                at = ascend(at);
            } else if (is_above_leaves(in, at)) {
                leaves[wanted++] = leaf_of(in, at, next);
            } else {
                at = descend(at, next);
                trail[at.depth] = tickets_within(in, at, &place, bound, ALL_BOXES);
                nodes++;
            }
        }

        uint first_pair = atomic_add(&tally->claimed, wanted);
        bool granted = first_pair < capacity;
        bool more = wanted > 0 || at.depth > 0;
        note_pairs(mark, first_pair, granted ? wanted : 0, bound);
        if (granted && more) {
            for (uint i = 0; i < wanted; i++)
                place_pair(in, pairs + first_pair + i, tally, stripes, leaves[i], row);
            more = move_bookmark(in, mark, at, trail, SPENT - 1);
        }
        if (more)
            unfinished[listed + atomic_inc(&tally->unfinished)] = row;
    }
}
