/* The walk for CPUs, as walk_lanes.cl is for GPUs. A work-item serves a run of queries one by one.
 *
 * Defines: those of search.h and groups.h; and DEPTH, the largest k served. */
#include "kernels/knn/topk_simd.h"

/* take_next() for boxes whose tickets all tie with the bound's. It spends those that lose on ids;
 * and far from the data, where all tickets tie, lane order could be farthest first. */
INLINE uint settle_ties(search in, cursor at, tickets *open, keys found, neighbour bound)
{
    uint nearest = TILE;
    for (uint lane = 0; lane < TILE; lane++) {
        if (!before(box_front(in, at, &found, lane), bound))
            open->lanes[lane] = SPENT;
        if (open->lanes[lane] != SPENT &&
            (nearest == TILE || found.lanes[lane] < found.lanes[nearest]))
            nearest = lane;
    }
    if (nearest == TILE)
        return SPENT;
    uint next = open->lanes[nearest];
    open->lanes[nearest] = SPENT;
    return next;
}

/* Boxes that only tie with the bound are for the walk, which can put them in order. */
INLINE bool worth_flushing(search in, const tickets *trail, uint cutoff)
{
    bool worth = false;
    for (uint depth = 0; depth < in.levels - 1; depth++) {
        tickets copy = trail[depth];
        worth |= well_within(take_next(&copy), cutoff);
    }
    return worth;
}

GROUP_KERNEL walk(WALK_ARGUMENTS)
{
    const search in = SEARCH;
    EACH_OWN (nth, count) {
        uint turn = first + nth, row = order ? order[turn] : turn;
        question asked = question_of(in, row);
        query_row query;
        query_place place;
        load_query(&query, in, row);
        load_place(&place, in, row);

        uint filled = start == START_AFRESH ? 0 : asked.k;
        for (uint rank = filled; rank < asked.k; rank++)
            set_result(in, asked.first_result + rank, neighbour_of(asked.reach, NO_ID));
        shortlist best = shortlist_of(in, asked, filled);

        tickets trail[MAX_LEVELS - 1];
        cursor at = ROOT;
        if (start == START_FROM_BOOKMARK) {
            note_effort(&place, WARY_TILES + 1);
            at = resume(in, bookmarks + row, trail, &place, stored_bound(in, asked));
        }
        tickets open =
            start == START_FROM_BOOKMARK ? trail[at.depth] : tickets_for(box_keys(in, at, &place));
        uint reads = 1;

        for (;;) {
            tickets untaken = open;
            uint next = take_next(&open);
            if (next <= best.cutoff && !well_within(next, best.cutoff)) {
                next = settle_ties(in, at, &untaken, box_keys(in, at, &place),
                                   result_at(in, best.last));
                open = untaken;
            }

            if (next > best.cutoff) {
                if (at.depth == 0 ||
                    (reads >= limits.budget && is_leaf(in, at) &&
                     worth_flushing(in, trail, best.cutoff)) ||
                    (reads >= limits.share && !extend(outbox, limits, reads)))
                    break;
                at = ascend(at);
                open = trail[at.depth];
            } else if (!is_leaf(in, at)) {
                trail[at.depth] = open;
                note_effort(&place, reads++);
                at = descend(at, next);
                open = tickets_for(box_keys(in, at, &place));
            } else {
                read_tile(in, &best, tile_of(in, at, next), &query, asked.own);
                reads++;
            }
        }
        if (traces && start == START_FROM_BOOKMARK)
            traces[row].tiles += reads;
        else if (traces)
            traces[row] = (struct trace){BACKEND_VECTOR, DEPTH, turn, reads};
        if (at.depth > 0 && move_bookmark(in, bookmarks + row, ascend(at), trail, best.cutoff))
            unfinished[atomic_inc(&outbox->unfinished)] = row;
    }
}
