/* Finds the threshold of each query: it cuts the scope down until that holds no more points than
 * the query has results. A census of the sieve comes before each pass of `narrow`, which scans the
 * bins for the one that holds the last of those, and keeps only that.
 *
 * A census of an endless scope would read the whole tree. So the first passes count only a few
 * leaves near the query; whatever bounds their nearest also bounds the tree's.
 *
 * Defines: F64, and those of groups.h. */
#include "groups.h"
#include "planes.h"
#include "sieve.h"

/* The threshold is likely to be just below the bound from home. These bins cover a factor of 256.
 */
#define LIKELY_SHIFT (REAL_DIGITS - 1 + 3 - CENSUS_BITS)

#define FIRST_OF(scope) neighbour_of((bits)(scope).first_key, (scope).first_id)
#define LAST_OF(scope) neighbour_of((bits)(scope).last_key, (scope).last_id)

INLINE bits steps_across(struct scope scope)
{
    return steps_between(FIRST_OF(scope), LAST_OF(scope),
                         goes_by_id(FIRST_OF(scope), LAST_OF(scope)));
}

/* The least at which the bins cover the scope. */
INLINE uint shift_for(struct scope scope)
{
    return sub_sat(8 * (uint)sizeof(bits) - (uint)clz(steps_across(scope)), (uint)CENSUS_BITS);
}

/* A query's home is a whole subtree, with twice as many points as it has results. */
GROUP_KERNEL aim(global const struct scope *restrict scopes, uint query_count,
                 global const real2 *restrict planes, uint levels, uint height, uint point_count,
                 global const real *restrict places, uint stride,
                 global struct sieve *restrict sieves)
{
    EACH_OWN (row, query_count) {
        struct scope scope = scopes[row];
        uint below = height - levels, leaves = 1U << below;
        while (leaves < scope.results / (LEAF / 2) + 1)
            leaves *= 2;
        uint home = subtree_of(places + (size_t)row * stride, planes, levels) << below & -leaves;
        if (home + leaves > point_count / LEAF && home > 0)
            home -= leaves;
        sieves[row] = (struct sieve){scope, shift_for(scope), home, -leaves};
    }
}

/* Cuts the scope down to one of its bins. */
INLINE void keep_bin(struct scope *left, uint bin, uint shift)
{
    bits nearer = (bits)bin << shift, farthest = nearer + ((bits)1 << shift) - 1;
    bool cuts_first = bin < LAST_BIN && farthest < steps_across(*left);
    if (goes_by_id(FIRST_OF(*left), LAST_OF(*left))) {
        left->first_id = cuts_first ? left->last_id - (uint)farthest : left->first_id;
        left->last_id -= (uint)nearer;
        return;
    }
    if (cuts_first) {
        left->first_key = left->last_key - farthest;
        left->first_id = 0;
    }
    if (bin > 0) {
        left->last_key -= nearer;
        left->last_id = NO_ID;
    }
}

/* Returns whether the sieve needs another pass. Leaves the census at zero. */
INLINE bool sift(struct sieve *sieve, global uint *census)
{
    uint wanted = sieve->left.results, sum = 0, kept = CENSUS_BINS, kept_count = 0;
    for (uint bin = CENSUS_BINS; bin-- > 0;) {
        uint count = census[bin];
        census[bin] = 0;
        if (sum < wanted && count >= wanted - sum) {
            kept = bin;
            kept_count = count;
            sieve->left.results = wanted - sum;
        }
        sum += count;
    }
    if (kept < CENSUS_BINS)
        keep_bin(&sieve->left, kept, sieve->shift);
    sieve->shift = shift_for(sieve->left);
    return kept_count > sieve->left.results;
}

GROUP_KERNEL narrow(global struct scope *restrict scopes, uint query_count, uint pass,
                    global struct sieve *restrict sieves, global uint *restrict census,
                    global struct tally *restrict tally)
{
    EACH_OWN (row, query_count) {
        struct sieve sieve = sieves[row];
        if (sieve.left.results == 0)
            continue;
        bool more = sift(&sieve, census + row * CENSUS_BINS);
        scopes[row].last_key = sieve.left.last_key;
        scopes[row].last_id = sieve.left.last_id;

        if (pass == HOME_PASSES - 1)
            sieve = (struct sieve){scopes[row], min(shift_for(scopes[row]), (uint)LIKELY_SHIFT)};
        else if (pass >= HOME_PASSES && more)
            atomic_inc(&tally->unfinished);
        else if (pass >= HOME_PASSES)
            sieve.left.results = 0;
        sieves[row] = sieve;
    }
}
