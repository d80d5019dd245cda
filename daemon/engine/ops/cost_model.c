#include "daemon/engine/ops/cost_model.h"

#include <math.h>

/* A larger k meets more of the tree, but far less than in proportion. */
static double growth_for(const struct batch_size *batch)
{
    return sqrt((double)batch->results / batch->queries / PRUNE_STATS_K);
}

double typical_reads(const struct tree_shape *shape, const struct prune_stats *prune_stats,
                     const struct batch_size *batch)
{
    return shape->levels + (prune_stats->tiles + prune_stats->leaves) * growth_for(batch);
}

uint32_t budget_for(const struct costs *costs, const struct tree_shape *shape,
                    const struct prune_stats *prune_stats, const struct batch_size *batch)
{
    double queries = batch->queries, growth = growth_for(batch);
    double tiles = fmin(prune_stats->tiles * growth, shape->tiles);
    double pairs = queries * fmin(prune_stats->leaves * growth, shape->leaves);

    /* A batch ends with its costliest query, which is about this many times the mean. */
    double tail = 1 + log(queries) / 3;
    double walk = tiles * (queries + tail * costs->lone_tile);
    double flush = costs->rounds + queries * growth * costs->query + pairs * costs->pair +
                   fmin(pairs, shape->leaves) * costs->leaf;
    if (flush < walk)
        return ONE_LEAF;
    /* By then, one query has taken twice as long as the batch and a flush together. */
    return (uint32_t)fmin(ONE_LEAF + 2 * (walk + flush) / costs->lone_tile, NO_BUDGET);
}
