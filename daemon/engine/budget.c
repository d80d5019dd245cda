#include "daemon/engine/budget.h"

#include <math.h>

/* The costliest queries of a batch read about this many times the mean. */
#define TAIL 4

uint32_t budget_for(const struct costs *costs, const struct tree_shape *shape,
                    const struct effort *effort, const struct batch_size *batch)
{
    double queries = batch->queries;
    /* A larger k meets more of the tree, but far less than in proportion. */
    double growth = sqrt(batch->results / queries / EFFORT_K);
    double tiles = fmin(effort->tiles * growth, shape->tiles);
    double pairs = queries * fmin(effort->leaves * growth, shape->leaves);

    double walk = fmax(queries * tiles, fmin(TAIL, queries) * tiles * costs->lone_tile);
    double flush = costs->rounds + queries * costs->query * growth + pairs * costs->pair +
                   fmin(pairs, shape->leaves) * costs->leaf;
    if (flush < walk)
        return ONE_LEAF;
    /* By then, one query has taken as long as the rest and a flush's rounds together. */
    return (uint32_t)fmin(TAIL * tiles + (walk + costs->rounds) / costs->lone_tile, NO_BUDGET);
}
