/* Chooses how far a batch's queries walk before they are left to the flush. */
#ifndef DAEMON_ENGINE_OPS_COST_MODEL_H
#define DAEMON_ENGINE_OPS_COST_MODEL_H

#include "daemon/engine/batch.h"
#include "daemon/engine/strategy.h"
#include "daemon/index/kdtree/tree.h"

/* In reads of tiles and nodes. A walk always finishes the leaf that it is in. */
#define ONE_LEAF 1U

/* What the batch's typical query reads, if it walks to the end. */
double typical_reads(const struct tree_shape *shape, const struct prune_stats *prune_stats,
                     const struct batch_size *batch);

/* ONE_LEAF where a flush pays for the typical query. Otherwise enough for nearly all, so that only
 * one that would hold up the batch is spread over the device. */
uint32_t budget_for(const struct costs *costs, const struct tree_shape *shape,
                    const struct prune_stats *prune_stats, const struct batch_size *batch);

#endif
