/* How hard a tree is to search, estimated from some of its own points. */
#ifndef DAEMON_INDEX_PRUNE_STATS_H
#define DAEMON_INDEX_PRUNE_STATS_H

#include "daemon/index/tree.h"

struct prune_stats effort_estimate(const struct tree *tree);

#endif
