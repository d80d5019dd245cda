/* The kernels for GPUs that gather a query's neighbours, 32 lanes to a query.
 *
 * Defines: those of search.h and lanes.h; DEPTH, the largest k served; and SHALLOW: queries with k
 * up to that belong to another build. */
#if DEPTH == 32
#include "shortlist_few.h"
#else
#include "shortlist_many.h"
#endif

INLINE bool is_ours(question asked)
{
    return asked.k > SHALLOW && asked.k <= DEPTH;
}

/* Each lane that is `present` offers one point. */
INLINE void read_points(lanes team, shortlist *best, search in, const query_row *query,
                        question asked, uint tile, uint lane, bool present, bool first)
{
    bits key = point_key(in, tile, lane, query);
    /* Most hold nothing, and their ids are not worth fetching. */
    if (lanes_all(team, HIGH_WORD(key) > best->cutoff))
        return;
    neighbour mine = neighbour_of(key, in.ids[tile * TILE + lane]);
    uint ticket = present && mine.id != asked.own ? ticket_for(team, key) : SPENT;
    shortlist_offer(team, best, mine, ticket, asked.k, first);
}

/* For a node whose nearest ticket ties with the bound's. Spends those that lose in full, and
 * returns the nearest of the rest: far from the data all tickets tie, and lane order could be
 * farthest first. */
INLINE uint settle_ties(lanes team, const shortlist *best, search in, cursor at,
                        const query_place *place, uint *ticket)
{
    neighbour box = box_front(team, in, at, place);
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

/* Goes down the tree nearest box first, and leaves a box once it cannot hold anything that comes
 * before the k-th best so far: the bound. */
GROUP_KERNEL walk(WALK_ARGUMENTS)
{
    LANES_BEGIN(team);
    TRAIL_BEGIN(trail);
    SHORTLIST_BEGIN(best);
    const search in = SEARCH;

    uint turn = team_number();
    if (turn >= query_count)
        return;
    uint row = order ? order[turn] : turn;
    question asked = question_of(in, row);
    if (!is_ours(asked))
        return;
    query_row query;
    query_place place;
    load_query(&query, in, row);
    load_place(&place, in, row);

    shortlist_start(team, &best, asked);
    uint tiles_read = 0;
    cursor at = ROOT;
    local uint *top = trail; /* &TRAIL(trail, at.depth), for four instructions fewer */
    uint ticket = ticket_for(team, box_key(team, in, at, &place));

    for (;;) {
        uint next = lanes_min(team, ticket);
        if (!well_within(next, best.cutoff)) {
            if (next <= best.cutoff)
                next = settle_ties(team, &best, in, at, &place, &ticket);
            if (next > best.cutoff) {
                if (at.depth == 0 || (tiles_read >= budget && is_leaf(in, at) &&
                                      worth_flushing(team, in, trail, best.cutoff)))
                    break;
                at = ascend(at);
                ticket = *(top -= GROUP);
                continue;
            }
        }
        if (!is_leaf(in, at)) {
            *top = ticket == next ? SPENT : ticket;
            top += GROUP;
            note_effort(&place, tiles_read);
            at = descend(at, next);
            ticket = ticket_for(team, box_key(team, in, at, &place));
            continue;
        }
        do {
            ticket = ticket == next ? SPENT : ticket;
            read_points(team, &best, in, &query, asked, tile_of(in, at, next), team.lane, true,
                        tiles_read == 0);
            tiles_read++;
            next = lanes_min(team, ticket);
        } while (well_within(next, best.cutoff));
    }
    shortlist_store(team, &best, in, asked);
    if (traces && team.lane == 0)
        traces[row] = (struct trace){LANES_WALK, DEPTH, turn, tiles_read};
    if (at.depth == 0)
        return;
    move_bookmark(team, in, bookmarks + row, ascend(at).node, trail, best.cutoff);
    if (team.lane == 0)
        unfinished[atomic_inc(&outbox->unfinished)] = row;
}

/* Each lane takes a word of marks, and all stack their octets, to be read four at a time. */
GROUP_KERNEL merge(MERGE_ARGUMENTS)
{
    LANES_BEGIN(team);
    SHORTLIST_BEGIN(best);
    local uint stacks[TEAMS][TILE + QUARTERS];
    local uint *stack = stacks[team_in_group()];
    const search in = SEARCH;

    if (team_number() >= count)
        return;
    uint row = rows[first + team_number()];
    question asked = question_of(in, row);
    uint at = bookmarks[row].first_pair * QUARTERS, end = at + bookmarks[row].pairs * QUARTERS;
    if (!is_ours(asked) || at == end)
        return;
    query_row query;
    load_query(&query, in, row);
    shortlist_load(team, &best, in, asked);

    uint word = 0, leaf = 0, stacked = 0, octets = 0;
    for (;;) {
        uint holders = lanes_vote(team, word != 0);
        if (stacked < QUARTERS && holders != 0) {
            if (word != 0)
                stack[stacked + lanes_before(team, holders)] =
                    take_octet(&word, leaf, team.lane % QUARTERS);
            stacked += popcount(holders);
        } else if (stacked < QUARTERS && at < end) {
            if (at + team.lane < end) {
                word = marks[at + team.lane];
                leaf = pair_leaves[(at + team.lane) / QUARTERS];
            }
            at += TILE;
        } else if (stacked > 0) {
            uint taken = min(stacked, QUARTERS), nth = team.lane / OCTET;
            stacked -= taken;
            octets += taken;
            lanes_meet(team);
            uint octet = stack[stacked + min(nth, taken - 1)];
            lanes_meet(team);
            read_points(team, &best, in, &query, asked, octet / QUARTERS,
                        octet % QUARTERS * OCTET + team.lane % OCTET, nth < taken, false);
        } else {
            break;
        }
    }
    if (octets > 0)
        shortlist_store(team, &best, in, asked);
    if (traces && team.lane == 0) {
        traces[row].leaves += bookmarks[row].pairs;
        traces[row].octets += octets;
    }
}
