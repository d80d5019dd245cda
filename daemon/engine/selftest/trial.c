#include "daemon/engine/selftest/trial.h"

#include <stdio.h>

#include "base/log.h"
#include "daemon/engine/selftest/test_case.h"
#include "daemon/index/scan.h"

#define SEED 7411
/* A load waits for the scans, whose time grows with the dimensions. So beyond this many, a trial
 * has one sample, one query of each kind, and only just enough points for a flush. */
#define FEW_DIMENSIONS 32
#define MOST_QUERIES 4

static const enum metric metric_with[NORMS] = {METRIC_EUCLIDEAN, METRIC_MANHATTAN,
                                               METRIC_CHEBYSHEV};

/* At each width of counter, in two blocks, with rows for both sorts. */
static bool try_matches(struct device *device, enum backend backend, bool is_brief,
                        struct error *error)
{
    static const uint32_t ks[] = {10, 600, 0}, highest[] = {17, 256, 65536};
    struct test_case test = {
        .backend = backend,
        .matched = true,
        .dimensions = 4,
        .queries = 3,
        .ks = ks,
        .values = 12,
        .slice = 16 * POSTING_BLOCK,
    };
    bool ok = true;
    for (size_t i = 0; ok && i < (is_brief ? 1 : sizeof highest / sizeof *highest); i++) {
        test.rows = i == 0 && !is_brief ? POSTING_BLOCK + 1009 : 2003;
        test.seed = SEED + i;
        test.highest = highest[i];
        test.multivalued = i == 1;
        ok = test_case_run(device, &test, error);
    }
    return ok;
}

static const uint32_t *ks_for(const struct op *op)
{
    /* One for each depth of the walk; for each sort; and for a chart that spills. */
    static const uint32_t walks[] = {10, 100, MAX_KNN_K, 0}, tours[] = {10, MAX_KNN_K + 50, 0};
    static const uint32_t bins[] = {20, 40000, 0};
    return op == &knn_op ? walks : op == &histogram_op ? bins : tours;
}

static bool try_tree(struct device *device, const struct variant *variant, bool is_brief,
                     struct error *error)
{
    const struct tree_shape *shape = &variant->shape;
    bool is_thorough = !is_brief && shape->dimensions <= FEW_DIMENSIONS;
    struct test_case test = {
        .backend = variant->backend,
        .toured = variant->op != OP_KNN && variant->op != OP_HISTOGRAM,
        .charted = variant->op == OP_HISTOGRAM,
        .only_tour = variant->op,
        .most_columns = 3,
        .rotated = shape->rotated,
        .unflushed = variant->filter == FILTER_NONE,
        .quantised = variant->filter == FILTER_F16,
        .periodic = shape->periodic,
        .metric = metric_with[shape->norm],
        .type = shape->type,
        .dimensions = shape->dimensions,
        .sample = SAMPLE_NOISE,
        .rows = (is_thorough      ? 3
                 : shape->chunked ? 2
                                  : 1) *
                    LEAF +
                101,
        .queries = is_thorough ? MIN(FEW_DIMENSIONS / shape->dimensions, MOST_QUERIES) : 1,
        .ks = ks_for(ops[variant->op]),
        .seed = SEED,
        .pairs = MAX_QUOTA,
        /* So short that queries stop, and resume. */
        .slice = is_brief ? 0 : (uint32_t)(LEAF * tree_row_size(shape)),
        .may_fit_slice = true,
        .chunk_leaves = shape->chunked ? 2 : 0,
        .shares = 1,
        .cache_entries = 2,
    };
    if (!test_case_run(device, &test, error))
        return false;
    test.sample = SAMPLE_LATTICE;
    test.seed++;
    test.slice = 0;
    return !is_thorough || test_case_run(device, &test, error);
}

enum outcome variant_try(struct device *device, const struct variant *variant, enum variant_run run,
                         struct error *error)
{
    bool is_brief = run == VARIANT_WARM_UP;
    if (variant->op == OP_MATCH ? try_matches(device, variant->backend, is_brief, error)
                                : try_tree(device, variant, is_brief, error))
        return OUTCOME_PASSED;
    if (error->code != ERROR_WRONG_ANSWER)
        return error->code == ERROR_DEVICE ? OUTCOME_UNFINISHED : OUTCOME_NONE;
    log_error("%s gave a wrong answer: %s", device->info.name, error->message);
    return OUTCOME_WRONG;
}

struct variant_name variant_name(const struct variant *variant)
{
    const struct tree_shape *shape = &variant->shape;
    struct variant_name name;
    if (variant->op == OP_MATCH)
        snprintf(name.text, sizeof name.text, "%s", ops[variant->op]->name);
    else if (variant->op == OP_HISTOGRAM)
        snprintf(name.text, sizeof name.text, "%s (%s%s)", ops[variant->op]->name,
                 scalar_name(shape->type), shape->periodic ? ", periodic" : "");
    else
        snprintf(name.text, sizeof name.text, "%s (%s, %u dimensions, %s%s%s%s)",
                 ops[variant->op]->name, scalar_name(shape->type), shape->dimensions,
                 metric_name(metric_with[shape->norm]), shape->periodic ? ", periodic" : "",
                 shape->rotated ? ", rotated" : "", shape->chunked ? ", in chunks" : "");
    return name;
}
