/* The kernels for CPUs that gather a query's neighbours, as walk_lanes.cl does for GPUs. A
 * work-item serves a run of queries one by one, and keeps the best so far in the results
 * themselves.
 *
 * Defines: those of search.h and groups.h; and DEPTH, the largest k served. */
#include "tree_vector.h"

typedef struct {
    uint first, last; /* among the results */
    uint end;         /* of those that are not padding, or `last` */
    uint cutoff;
} shortlist;

INLINE shortlist shortlist_of(search in, question asked, uint filled)
{
    return (shortlist){asked.first_result, asked.first_result + asked.k - 1,
                       asked.first_result + filled, cutoff_for(stored_bound(in, asked).key)};
}

/* Until the list is full, newcomers start from its end so far and the bound stays the reach. */
INLINE void shortlist_insert(search in, shortlist *best, neighbour newcomer)
{
    if (!before(newcomer, result_at(in, best->last)))
        return;
    uint at = LESSER(best->end, best->last);
    best->end = at + 1;
    for (; at > best->first && before(newcomer, result_at(in, at - 1)); at--)
        set_result(in, at, result_at(in, at - 1));
    set_result(in, at, newcomer);
    best->cutoff = cutoff_for(in.found_keys[best->last]);
}

INLINE void read_tile(search in, shortlist *best, size_t tile, const query_row *query, uint own)
{
    keys found = point_keys(in, tile, query);
    tickets open = tickets_for(found);
    for (uint next = take_next(&open); next <= best->cutoff; next = take_next(&open)) {
        uint lane = next & LANE_MASK;
        neighbour newcomer = neighbour_of(found.lanes[lane], in.ids[tile * TILE + lane]);
        if (newcomer.id != own)
            shortlist_insert(in, best, newcomer);
    }
}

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
    EACH_OWN (turn, query_count) {
        uint row = order ? order[turn] : turn;
        question asked = question_of(in, row);
        query_row query;
        query_place place;
        load_query(&query, in, row);
        load_place(&place, in, row);

        for (uint rank = 0; rank < asked.k; rank++)
            set_result(in, asked.first_result + rank, neighbour_of(asked.reach, NO_ID));
        shortlist best = shortlist_of(in, asked, 0);
        uint tiles_read = 0;

        tickets trail[MAX_LEVELS - 1];
        cursor at = ROOT;
        tickets open = tickets_for(box_keys(in, at, &place));

        for (;;) {
            tickets untaken = open;
            uint next = take_next(&open);
            if (next <= best.cutoff && !well_within(next, best.cutoff)) {
                next = settle_ties(in, at, &untaken, box_keys(in, at, &place),
                                   result_at(in, best.last));
                open = untaken;
            }

            if (next > best.cutoff) {
                if (at.depth == 0 || (tiles_read >= budget && is_leaf(in, at) &&
                                      worth_flushing(in, trail, best.cutoff)))
                    break;
                at = ascend(at);
                open = trail[at.depth];
            } else if (!is_leaf(in, at)) {
                trail[at.depth] = open;
                note_effort(&place, tiles_read);
                at = descend(at, next);
                open = tickets_for(box_keys(in, at, &place));
            } else {
                read_tile(in, &best, tile_of(in, at, next), &query, asked.own);
                tiles_read++;
            }
        }
        if (traces)
            traces[row] = (struct trace){WALK_VECTOR, DEPTH, turn, tiles_read};
        if (at.depth > 0) {
            move_bookmark(in, bookmarks + row, ascend(at).node, trail, best.cutoff);
            unfinished[atomic_inc(&outbox->unfinished)] = row;
        }
    }
}

/* A whole tile costs a CPU little more than an octet. */
GROUP_KERNEL merge(MERGE_ARGUMENTS)
{
    const search in = SEARCH;
    EACH_OWN (turn, count) {
        uint row = rows[first + turn];
        question asked = question_of(in, row);
        query_row query;
        load_query(&query, in, row);
        shortlist best = shortlist_of(in, asked, asked.k);

        uint first_pair = bookmarks[row].first_pair, pairs = bookmarks[row].pairs, octets = 0;
        for (uint pair = first_pair; pair < first_pair + pairs; pair++) {
            uint4 words = vload4(pair, marks), counts = popcount(words);
            octets += counts.x + counts.y + counts.z + counts.w;
            for (uint word = words.x | words.y | words.z | words.w; word != 0;)
                read_tile(in, &best, take_octet(&word, pair_leaves[pair], 0) / QUARTERS, &query,
                          asked.own);
        }
        if (traces) {
            traces[row].leaves += pairs;
            traces[row].octets += octets;
        }
    }
}
