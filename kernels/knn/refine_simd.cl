/* Computes what a round's filter marked, and merges it into the results, on a CPU.
 *
 * Defines: those of search.h and groups.h. */
#include "kernels/knn/topk_simd.h"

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

        uint pair = bookmarks[row].first_pair, end_pair = pair + bookmarks[row].pairs, octets = 0;
        for (uint reads = 0; pair < end_pair && reads < budget; pair++) {
            uint4 words = vload4(pair, marks), counts = popcount(words);
            octets += counts.x + counts.y + counts.z + counts.w;
            for (uint word = words.x | words.y | words.z | words.w; word != 0; reads++)
                read_tile(in, &best, take_octet(&word, pair_leaves[pair], 0) / QUARTERS, &query,
                          asked.own);
        }
        note_merged(bookmarks + row, tally, pair, traces ? traces + row : 0, octets);
    }
}
