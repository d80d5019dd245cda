/* Computes the octets that a round's filter marked, and merges them into the results, 32 lanes to a
 * query.
 *
 * Defines: those of search.h, lanes.h and shortlist_lanes.h. */
#include "kernels/knn/topk_warp.h"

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
#if !PTX
    barrier(CLK_GLOBAL_MEM_FENCE); /* all have read the bookmark, which lane 0 will change */
#endif
    query_row query;
    load_query(&query, in, row);
    shortlist_load(team, &best, in, asked);

    uint word = 0, leaf = 0, stacked = 0, octets = 0, holders;
    for (;;) {
        holders = lanes_vote(team, word != 0);
        bool wants_more = stacked < QUARTERS && octets / QUARTERS < budget;
        if (wants_more && holders != 0) {
            if (word != 0)
                stack[stacked + lanes_before(team, holders)] =
                    take_octet(&word, leaf, team.lane % QUARTERS);
            stacked += popcount(holders);
        } else if (wants_more && at < end) {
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
    if (holders != 0) { /* the next launch takes those words again, less the marks that are done */
        at -= TILE;
        if (at + team.lane < end)
            marks[at + team.lane] = word;
    }
    if (team.lane == 0)
        note_merged(bookmarks + row, tally, at / QUARTERS, traces ? traces + row : 0, octets);
}
