/* The walk for GPUs, 32 lanes to a query.
 *
 * Defines: those of search.h, lanes.h and shortlist_lanes.h; and RESUMABLE, without which it must
 * start afresh. Merely being able to resume makes the walk up to 10% slower on an H100. */
#include "kernels/knn/topk_warp.h"

/* For a node whose nearest ticket ties with the bound's. Spends those that lose in full, and
 * returns the nearest of the rest: far from the data all tickets tie, and lane order could be
 * farthest first. */
INLINE uint settle_ties(lanes team, const shortlist *best, search in, cursor at,
                        const query_place *place, uint *ticket)
{
    neighbour box = box_front(team.lane, in, at, place);
    *ticket = before(box, shortlist_bound(team, best)) ? *ticket : SPENT;
    uint fine = *ticket != SPENT ? fine_print(box.key) : SPENT;
    return lanes_min(team, fine == lanes_min(team, fine) ? *ticket : SPENT);
}

/* Boxes that only tie with the bound are for the walk, which can put them in order. */
INLINE bool worth_flushing(lanes team, search in, local const uint *trail, uint cutoff)
{
    uint nearest = SPENT;
    NO_UNROLL
    for (uint depth = 0; depth < in.levels - 1; depth++)
        nearest = min(nearest, TRAIL(trail, depth));
    return well_within(lanes_min(team, nearest), cutoff);
}

INLINE bool is_out_of_reads(lanes team, global struct batch_header *header,
                            struct walk_limits limits, uint reads)
{
    return reads >= limits.share &&
           !lanes_all(team, team.lane > 0 || extend(header, limits, reads));
}

/* Goes down the tree nearest box first, and leaves a box once it cannot hold anything that comes
 * before the k-th best so far: the bound. */
GROUP_KERNEL walk(WALK_ARGUMENTS)
{
    LANES_BEGIN(team);
    TRAIL_BEGIN(trail);
    SHORTLIST_BEGIN(best);
    const search in = SEARCH;

    if (team_number() >= count)
        return;
    uint turn = first + team_number();
    uint row = order ? order[turn] : turn;
    question asked = question_of(in, row);
    if (!is_ours(asked))
        return;
    query_row query;
    query_place place;
    load_query(&query, in, row);
    load_place(&place, in, row);

    bool resumed = RESUMABLE && start == START_FROM_RESULTS;
    if (resumed)
        shortlist_load(team, &best, in, asked);
    else
        shortlist_start(team, &best, asked);
    /* After one node of each level, the next tile is a new list's first. */
    uint reads = 1 + resumed;
    cursor at = ROOT;
    local uint *top = trail; /* &TRAIL(trail, at.depth), for four instructions fewer */
    uint ticket = ticket_for(team, box_key(team.lane, in, at, &place));

    for (;;) {
        uint next = lanes_min(team, ticket);
        if (!well_within(next, best.cutoff)) {
            if (next <= best.cutoff)
                next = settle_ties(team, &best, in, at, &place, &ticket);
            if (next > best.cutoff) {
                if (at.depth == 0 ||
                    (reads >= limits.least && ((reads >= limits.budget && is_leaf(in, at) &&
                                                worth_flushing(team, in, trail, best.cutoff)) ||
                                               is_out_of_reads(team, outbox, limits, reads))))
                    break;
                at = ascend(at);
                ticket = *(top -= GROUP);
                continue;
            }
        }
        ticket = ticket == next ? SPENT : ticket;
        if (is_leaf(in, at)) {
            /* Written as do-while, this loop makes the whole walk 9% slower on an H100. */
            for (uint first_tile = tile_of(in, at, 0);;) {
                read_points(team, &best, in, &query, asked, first_tile + (next & LANE_MASK),
                            team.lane, true, reads == in.levels);
                reads++;
                next = lanes_min(team, ticket);
                if (!well_within(next, best.cutoff))
                    break;
                ticket = ticket == next ? SPENT : ticket;
            }
        } else {
            *top = ticket;
            top += GROUP;
            note_effort(&place, reads++);
            at = descend(at, next);
            ticket = ticket_for(team, box_key(team.lane, in, at, &place));
        }
    }
    shortlist_store(team, &best, in, asked);
    if (traces && team.lane == 0)
        traces[row] = (struct trace){LANES_WALK, DEPTH, turn, reads};
    if (at.depth > 0 && move_bookmark(team, in, bookmarks + row, ascend(at), trail, best.cutoff) &&
        team.lane == 0)
        unfinished[atomic_inc(&outbox->unfinished)] = row;
}
