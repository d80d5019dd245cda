/* Pairs each unfinished query with the next leaves that its bound reaches, 32 lanes to a query.
 * It carries on the walk from the query's bookmark, but goes no lower than the leaves' own boxes.
 *
 * Defines: those of search.h and lanes.h. */
#include "tree_lanes.h"

#define MAX_WISHES (MAX_QUOTA / TILE)

/* The leaves under one node that a query wants. */
typedef struct {
    uint first;
    uint leaves; /* a bit for each, from the first */
} wish;

INLINE uint tickets_within(lanes team, search in, cursor at, const query_place *place,
                           neighbour bound, uint open)
{
    neighbour box = box_front(team, in, at, place);
    return lanes_own_bit(team, open) && before(box, bound) ? ticket_for(team, box.key) : SPENT;
}

/* Spends the nearest tickets, up to that many, and returns a bit for each. */
INLINE uint take_nearest(lanes team, uint *ticket, uint most)
{
    uint taken = lanes_vote(team, *ticket != SPENT);
    if (popcount(taken) > most) {
        uint last = lanes_from(team, lanes_sort(team, *ticket), most - 1);
        taken = lanes_vote(team, *ticket <= last);
    }
    *ticket = lanes_own_bit(team, taken) ? SPENT : *ticket;
    return taken;
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void enlist(ENLIST_ARGUMENTS)
{
    LANES_BEGIN(team);
    TRAIL_BEGIN(trail);
    local wish all_wishes[TEAMS][MAX_WISHES];
    local wish *wishes = all_wishes[team_in_group()];
    const search in = SEARCH;

    if (team_number() >= count)
        return;
    uint row = rows[first + team_number()];
    global struct bookmark *mark = bookmarks + row;
    uint noted = team.lane < in.levels ? mark->trail[team.lane] : 0;
    const cursor parent = {lanes_from(team, noted, in.levels - 1), in.levels - 2};
    query_place place;
    load_place(&place, in, row);
    neighbour bound = stored_bound(in, question_of(in, row));

    for (cursor at = parent;; at = ascend(at)) {
        uint open = lanes_from(team, noted, at.depth);
        TRAIL(trail, at.depth) =
            open != 0 ? tickets_within(team, in, at, &place, bound, open) : SPENT;
        if (at.depth == 0)
            break;
    }

    uint wanted = 0, wish_count = 0;
    cursor at = parent;
    for (uint ticket = TRAIL(trail, at.depth);;) {
        if (is_above_leaves(in, at)) {
            uint taken = take_nearest(team, &ticket, quota - wanted);
            if (team.lane == 0)
                wishes[wish_count] = (wish){leaf_of(in, at, 0), taken};
            wish_count += taken != 0;
            wanted += popcount(taken);
        }
        uint next = lanes_min(team, ticket);
        bool enough = wanted == quota || wish_count == MAX_WISHES;
        TRAIL(trail, at.depth) = ticket == next && !enough ? SPENT : ticket;
        if (enough || (next == SPENT && at.depth == 0))
            break;
        if (next == SPENT) {
            at = ascend(at);
            ticket = TRAIL(trail, at.depth);
        } else {
            at = descend(at, next);
            ticket = tickets_within(team, in, at, &place, bound, ALL_BOXES);
        }
    }

    uint pair = team.lane == 0 ? claim_pairs(tally, capacity, mark, wanted, bound) : 0;
    pair = lanes_from(team, pair, 0);
    bool more = wanted > 0;
    if (pair != NO_ID) {
        lanes_meet(team);
        for (uint i = 0; i < wish_count; i++) {
            wish wished = wishes[i];
            if (lanes_own_bit(team, wished.leaves))
                place_pair(in, pairs + pair + lanes_before(team, wished.leaves), tally, stripes,
                           wished.first + team.lane, row);
            pair += popcount(wished.leaves);
        }
        more = move_bookmark(team, in, mark, at.node, trail, SPENT - 1);
    }
    if (more && team.lane == 0)
        unfinished[listed + atomic_inc(&tally->unfinished)] = row;
}
