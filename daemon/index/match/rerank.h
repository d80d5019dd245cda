/* Puts the lines that share the most n-grams with a query in the order of their edit distances. */
#ifndef DAEMON_INDEX_MATCH_RERANK_H
#define DAEMON_INDEX_MATCH_RERANK_H

#include "daemon/index/match/corpus.h"

struct candidate {
    uint32_t id, score;
    uint32_t distance;
};

/* The candidates are the `count` of `wanted` with the highest scores, in that order. This sets
 * their distances, and sorts them by that and then by id.
 *
 * Returns the least distance that any other line can have. Those below it are what a scan of all
 * lines would find first. */
uint32_t rerank(const struct corpus *corpus, struct string query, struct candidate *candidates,
                uint32_t count, uint32_t wanted);

/* The most work that this can be, for a query of so many bytes. A step takes a few nanoseconds. */
uint64_t rerank_steps(const struct corpus *corpus, size_t query_size, uint32_t wanted);

#endif
