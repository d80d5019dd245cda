#include "daemon/engine/op.h"

#include "daemon/engine/batch.h"

const struct op *const ops[OP_COUNT] = {
#define X(id, name) [id] = &name##_op,
    OPS(X)
#undef X
};

const struct op *default_op(const struct dataset *data)
{
    return data->kind == &inverted_kind ? &match_op : &knn_op;
}

/* A tree prunes little if the typical query reads one in this many of its leaves. */
#define UNPRUNED_PARTS 8

/* Where the tree prunes little, a job's queries share their reading of most leaves. */
static uint32_t knn_min_queries(const struct dataset *data)
{
    const struct tree *tree = data->tree;
    return tree->prune_stats.leaves * UNPRUNED_PARTS >= tree->shape.leaves ? JOB_SIZE : 1;
}

static uint32_t range_parallelism(const struct dataset *data)
{
    return 1U << MIN(data->tree->shape.height, MAX_SPLIT_BITS);
}

static uint32_t match_parallelism(const struct dataset *data)
{
    return data->corpus->shape.blocks;
}

static uint32_t match_max_queries(const struct batch_size *capacity, const struct dataset *data)
{
    return most_matches(capacity, data->corpus->shape.blocks);
}

const struct op knn_op = {OP_KNN, "nearest neighbours", IN_POINTS, .min_queries = knn_min_queries};
const struct op knn_select_op = {OP_KNN_SELECT, "large k and long lists", IN_POINTS | IN_KEY_RANGES,
                                 .parallelism = range_parallelism};
const struct op range_count_op = {
    OP_RANGE_COUNT, "radius counts", IN_POINTS | IN_KEY_RANGES,
    OUT_COUNTS,     READS_UNKNOWN,   .parallelism = range_parallelism};
const struct op range_list_op = {OP_RANGE_LIST, "radius lists", IN_POINTS | IN_KEY_RANGES,
                                 .parallelism = range_parallelism};
const struct op pair_count_op = {
    OP_PAIR_COUNT, "pair counts", IN_POINTS | IN_KEY_RANGES | IN_EDGES, OUT_TOTALS,
    READS_UNKNOWN, MAX_EDGES,     .parallelism = range_parallelism};
const struct op histogram_op = {OP_HISTOGRAM,
                                "histograms",
                                IN_EDGES,
                                OUT_TOTALS,
                                READS_EVERYTHING,
                                MAX_HISTOGRAM_RESULTS,
                                .parallelism = range_parallelism};
const struct op match_op = {OP_MATCH,
                            "matches",
                            IN_KEY_RANGES,
                            OUT_NEIGHBOURS,
                            READS_UNKNOWN,
                            .max_queries = match_max_queries,
                            .parallelism = match_parallelism};
