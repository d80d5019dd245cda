/* The sink of k-NN's flush on a GPU: computes the exact keys of the candidates that passed the
 * filter, and merges them into the results.
 *
 * Defines: those of search.h, subgroup.h and topk_warp.h. */
#include "kernels/knn/topk_warp.h"

/* Each lane takes a word of the candidate masks. All push their groups of 8 points on a stack,
 * which is read four groups at a time. */
GROUP_KERNEL knn_refine(KNN_REFINE_ARGUMENTS)
{
    SUBGROUP_BEGIN(sg);
    TOPK_BEGIN(best);
    local uint stacks[SUBGROUPS][TILE + QUARTERS];
    local uint *stack = stacks[subgroup_in_group()];
    const search in = SEARCH;

    if (subgroup_number() >= count)
        return;
    uint row = rows[first + subgroup_number()];
    query_params params = params_of(in, row);
    uint at = states[row].first_pair * QUARTERS, end = at + states[row].pairs * QUARTERS;
    if (!is_in_k_class(params) || at == end)
        return;
#if !PTX
    barrier(CLK_GLOBAL_MEM_FENCE); /* all have read the state, which lane 0 will change */
#endif
    query_row query;
    load_query(&query, in, row);
    topk_load(sg, &best, in, params);

    uint word = 0, leaf = 0, stacked = 0, group8s = 0, holders;
    for (;;) {
        holders = subgroup_ballot(sg, word != 0);
        bool wants_more = stacked < QUARTERS && group8s / QUARTERS < budget;
        if (wants_more && holders != 0) {
            if (word != 0)
                stack[stacked + members_below(holders, sg.lane)] =
                    take_group8(&word, leaf, sg.lane % QUARTERS);
            stacked += popcount(holders);
        } else if (wants_more && at < end) {
            if (at + sg.lane < end) {
                word = masks[at + sg.lane];
                leaf = pair_leaves[(at + sg.lane) / QUARTERS];
            }
            at += TILE;
        } else if (stacked > 0) {
            uint taken = min(stacked, QUARTERS), nth = sg.lane / GROUP8;
            stacked -= taken;
            group8s += taken;
            subgroup_barrier(sg);
            uint group8 = stack[stacked + min(nth, taken - 1)];
            subgroup_barrier(sg);
            read_points(sg, &best, in, &query, params, group8 / QUARTERS,
                        group8 % QUARTERS * GROUP8 + sg.lane % GROUP8, nth < taken, false);
        } else {
            break;
        }
    }
    if (group8s > 0)
        topk_store(sg, &best, in, params);
    if (holders != 0) { /* the next launch takes those words again, less the bits that are done */
        at -= TILE;
        if (at + sg.lane < end)
            masks[at + sg.lane] = word;
    }
    if (sg.lane == 0)
        note_refined(states + row, counters, at / QUARTERS, traces ? traces + row : 0, group8s);
}
