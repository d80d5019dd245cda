/* Pairs each unfinished query with the next leaves that its bound reaches, 32 lanes to a query.
 * It carries on the walk from the query's bookmark, but goes no lower than the leaves' own boxes.
 *
 * Defines: those of search.h and lanes.h. */
#include "kernels/lib/tree_warp.h"

#define MAX_WISHES (MAX_QUOTA / TILE)

/* The leaves under one node that a query wants. */
typedef struct {
    uint first;
    uint leaves; /* a bit for each, from the first */
} wish;

INLINE uint tickets_within(lanes team, search in, cursor at, const query_place *place,
                           neighbour bound, uint open)
{
    neighbour box = box_front(team.lane, in, at, place);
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

/* What a query wants of a round, and where that leaves it. */
typedef struct {
    local wish *wishes;
    uint wish_count, leaves;
    cursor at;
} wish_list;

/* Puts back the trail that the bookmark notes, and returns the last node on it. */
INLINE cursor resume(lanes team, search in, global const struct bookmark *mark, local uint *trail,
                     const query_place *place, neighbour bound)
{
    uint noted = team.lane < in.levels ? mark->trail[team.lane] : 0;
    const cursor parent = {lanes_from(team, noted, in.levels - 1), in.levels - 2};
    for (cursor at = parent;; at = ascend(at)) {
        uint open = lanes_from(team, noted, at.depth);
        TRAIL(trail, at.depth) =
            open != 0 ? tickets_within(team, in, at, place, bound, open) : SPENT;
        if (at.depth == 0)
            return parent;
    }
}

/* If it ends at the root without leaves, nothing is left. */
INLINE void make_wishes(lanes team, search in, wish_list *list, uint quota, local uint *trail,
                        const query_place *place, neighbour bound)
{
    for (uint ticket = TRAIL(trail, list->at.depth), nodes = 0;;) {
        if (is_above_leaves(in, list->at)) {
            uint taken = take_nearest(team, &ticket, quota - list->leaves);
            if (team.lane == 0)
                list->wishes[list->wish_count] = (wish){leaf_of(in, list->at, 0), taken};
            list->wish_count += taken != 0;
            list->leaves += popcount(taken);
        }
        uint next = lanes_min(team, ticket);
        bool enough =
            list->leaves == quota || list->wish_count == MAX_WISHES || nodes == NODES_FOR(quota);
        TRAIL(trail, list->at.depth) = ticket == next && !enough ? SPENT : ticket;
        if (enough || (next == SPENT && list->at.depth == 0))
            return;
        if (next == SPENT) {
            list->at = ascend(list->at);
            ticket = TRAIL(trail, list->at.depth);
        } else {
            list->at = descend(list->at, next);
            ticket = tickets_within(team, in, list->at, place, bound, ALL_BOXES);
            nodes++;
        }
    }
}

/* Returns the first of this team's pairs. A device adds to one counter less often than it could
 * enlist queries, so a work-group claims together. */
INLINE uint claim_together(lanes team, local uint shares[TEAMS + 1], global struct tally *tally,
                           uint wanted)
{
    uint own = team_in_group();
    if (team.lane == 0)
        shares[own] = wanted;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint all = 0, before_own = 0;
    UNROLL
    for (uint other = 0; other < TEAMS; other++) {
        all += shares[other];
        before_own += other < own ? shares[other] : 0;
    }
    if (get_local_id(0) == 0)
        shares[TEAMS] = atomic_add(&tally->claimed, all);
    barrier(CLK_LOCAL_MEM_FENCE);
    return lanes_from(team, shares[TEAMS] + before_own, 0);
}

GROUP_KERNEL enlist(ENLIST_ARGUMENTS)
{
    LANES_BEGIN(team);
    TRAIL_BEGIN(trail);
    local wish wishes[TEAMS][MAX_WISHES];
    local uint shares[TEAMS + 1];
    const search in = SEARCH;

    /* A team beyond the last query repeats that one, only to be there for the claim. */
    bool spare = team_number() >= count;
    uint row = rows[first + min(team_number(), count - 1)];
    global struct bookmark *mark = bookmarks + row;
    query_place place;
    load_place(&place, in, row);
    note_effort(&place, TILES_BEFORE(quota));
    neighbour bound = stored_bound(in, question_of(in, row));

    wish_list list = {wishes[team_in_group()], 0, 0, resume(team, in, mark, trail, &place, bound)};
    make_wishes(team, in, &list, quota, trail, &place, bound);
    uint pair = claim_together(team, shares, tally, spare ? 0 : list.leaves);
    if (spare)
        return;

    bool granted = pair < capacity;
    bool more = list.leaves > 0 || list.at.depth > 0;
    if (team.lane == 0)
        note_pairs(mark, pair, granted ? list.leaves : 0, bound);
    if (granted && more) {
        for (uint i = 0; i < list.wish_count; i++) {
            wish wished = list.wishes[i];
            if (lanes_own_bit(team, wished.leaves))
                place_pair(in, pairs + pair + lanes_before(team, wished.leaves), tally, stripes,
                           wished.first + team.lane, row);
            pair += popcount(wished.leaves);
        }
        more = move_bookmark(team, in, mark, list.at, trail, SPENT - 1);
    }
    if (more && team.lane == 0)
        unfinished[listed + atomic_inc(&tally->unfinished)] = row;
}
