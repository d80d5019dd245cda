/* A trial of the walk: one batch, run by the walk alone and with a flush. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/engine/selftest/fixture.h"
#include "daemon/index/scan.h"

enum ask_kind {
    ASK_PLAIN,
    ASK_WITHIN,
    ASK_SELF,
    ASK_KINDS,
};

/* What a query should come to. */
struct expectation {
    uint32_t k, first_result, count;
};

struct rig {
    struct stage *stage;
    struct expectation *expected; /* [query] */
    char *true_keys;              /* [result] */
    uint32_t *true_ids;
    uint32_t *query_at; /* [turn] */
};

static bool make_room(struct rig *rig, struct error *error)
{
    const struct test_case *trial = rig->stage->trial;
    struct batch_size size = {0};
    for (const uint32_t *k = trial->ks; *k > 0; k++) {
        size.groups += ASK_KINDS + trial->queries;
        size.queries += ASK_KINDS * trial->queries;
        size.results += ASK_KINDS * trial->queries * *k;
    }
    if (size.results == 0)
        return FAIL(error, ERROR_INVALID, "the trial asks nothing");

    rig->expected = calloc(size.queries, sizeof *rig->expected);
    rig->query_at = calloc(size.queries, sizeof *rig->query_at);
    rig->true_keys = calloc(size.results, scalar_size(trial->type));
    rig->true_ids = calloc(size.results, sizeof *rig->true_ids);
    if (!rig->expected || !rig->query_at || !rig->true_keys || !rig->true_ids)
        return error_no_memory(error);
    return stage_make_room(rig->stage, size, error);
}

/* Adds an ask to the batch, and scans for its answers. */
static void add_ask(struct rig *rig, const char *coordinates, uint32_t count, uint32_t k,
                    double radius, uint32_t first_excluded)
{
    enum scalar type = rig->stage->trial->type;
    struct batch *batch = &rig->stage->slot->batch;
    size_t row_size = points_row_size(&rig->stage->points);
    struct batch_size before = batch->used;
    struct query_group ask = {.max_key = largest_key_within(&rig->stage->converter, radius),
                              .k = k,
                              .first_excluded = first_excluded};
    memcpy(batch_add(batch, count * row_size, count, count * k, ask), coordinates,
           count * row_size);

    for (uint32_t i = 0; i < count; i++) {
        struct scan_query query = {coordinates + i * row_size, k, radius,
                                   first_excluded == NO_ID ? NO_ID : first_excluded + i};
        uint32_t first = before.results + i * k;
        uint32_t found =
            scan_nearest(&rig->stage->points, &query, rig->true_keys + first * scalar_size(type),
                         rig->true_ids + first);
        rig->expected[before.queries + i] = (struct expectation){k, first, found};
    }
}

static bool add_asks(struct rig *rig, enum ask_kind kind, uint32_t k, struct error *error)
{
    struct stage *stage = rig->stage;
    const struct points *queries = &stage->queries;
    if (!stage_draw_queries(stage, error))
        return false;
    if (kind != ASK_WITHIN) {
        uint32_t first_excluded = kind == ASK_SELF ? stage_take_own_rows(stage) : NO_ID;
        add_ask(rig, queries->values, queries->count, k, INFINITY, first_excluded);
        return true;
    }
    for (size_t i = 0; i < queries->count; i++) {
        double radius;
        if (!stage_find_boundary(stage, points_row(queries, i), (k + 1) / 2, &radius, error))
            return false;
        add_ask(rig, points_row(queries, i), 1, k, radius, NO_ID);
    }
    return true;
}

static bool exceeds(uint32_t count, uint32_t limit)
{
    return limit > 0 && count > limit;
}

static bool check_query(const struct rig *rig, uint32_t query, struct error *error)
{
    const struct test_case *trial = rig->stage->trial;
    const struct batch *batch = &rig->stage->slot->batch;
    struct expectation expected = rig->expected[query];
    size_t offset = expected.first_result * scalar_size(trial->type);
    if (!scan_matches(trial->type, expected.k, (char *)batch->keys + offset,
                      batch->ids + expected.first_result, expected.count, rig->true_keys + offset,
                      rig->true_ids + expected.first_result, error))
        return false;
    if (trial->chunk_leaves > 0)
        return true;

    struct trace trace = stage_trace(rig->stage, query);
    const struct tuning *tuning = backend_tuning(trial->walk);
    if (trace.walk != trial->walk || trace.depth != tuning->depths[depth_for(tuning, expected.k)].k)
        return FAIL(error, ERROR_WRONG_ANSWER, "walk %u of depth %u ran", trace.walk, trace.depth);
    bool flushed = rig->stage->path.flushing == TRISTATE_ALWAYS;
    if (exceeds(trace.tiles, trial->tile_limit) || (!flushed && trace.leaves > 0) ||
        exceeds(trace.leaves, trial->leaf_limit) || exceeds(trace.octets, trial->octet_limit))
        return FAIL(error, ERROR_WRONG_ANSWER,
                    "of %u tiles it walked %u, then flushed %u leaves to %u octets",
                    rig->stage->tree->shape.tiles, trace.tiles, trace.leaves, trace.octets);
    return true;
}

static uint32_t bin_of(const struct rig *rig, size_t query)
{
    const struct tree_shape *shape = &rig->stage->tree->shape;
    const void *planes = rig->stage->tree->parts[TREE_SPLITS];
    size_t plane = 1;
    for (uint32_t level =
             MIN(shape->split_levels, backend_tuning(rig->stage->trial->walk)->route_levels);
         level > 0; level--) {
        size_t axis = (size_t)scalar_get(shape->type, planes, 2 * plane + 1);
        double value = scalar_get(shape->type, rig->stage->slot->batch.queries,
                                  query * shape->dimensions + axis);
        plane = 2 * plane + (value >= scalar_get(shape->type, planes, 2 * plane));
    }
    return (uint32_t)plane;
}

/* Every query must have had a turn of its own: bin by bin if routed, else as they came. The host
 * would round a rotated query into another bin now and then. */
static bool check_order(struct rig *rig, bool routed, struct error *error)
{
    const struct batch *batch = &rig->stage->slot->batch;
    uint32_t count = batch->used.queries;
    memset(rig->query_at, 0xff, count * sizeof *rig->query_at);
    for (uint32_t query = 0; query < count; query++) {
        uint32_t turn = stage_trace(rig->stage, query).turn;
        if (turn >= count || rig->query_at[turn] != NO_ID || (!routed && turn != query))
            return FAIL(error, ERROR_WRONG_ANSWER, "query %u had turn %u", query, turn);
        rig->query_at[turn] = query;
    }
    for (uint32_t turn = 1; routed && !rig->stage->trial->rotated && turn < count; turn++) {
        if (bin_of(rig, rig->query_at[turn]) < bin_of(rig, rig->query_at[turn - 1]))
            return FAIL(error, ERROR_WRONG_ANSWER, "turn %u is in the wrong bin", turn);
    }
    return true;
}

static bool run_and_check(struct rig *rig, bool routed, bool flushed, struct error *error)
{
    rig->stage->path.routing = routed ? TRISTATE_ALWAYS : TRISTATE_NEVER;
    rig->stage->path.flushing = flushed ? TRISTATE_ALWAYS : TRISTATE_NEVER;
    if (!stage_search(rig->stage, error))
        return false;
    uint64_t octets = 0;
    for (uint32_t query = 0; query < rig->stage->slot->batch.used.queries; query++) {
        if (!check_query(rig, query, error)) {
            error_wrap(error, "%s query %u, k = %u", flushed ? "flushed" : "walked", query,
                       rig->expected[query].k);
            return false;
        }
        octets += stage_trace(rig->stage, query).octets;
    }
    if (flushed && rig->stage->trial->must_flush && octets == 0)
        return FAIL(error, ERROR_WRONG_ANSWER, "the flush found nothing");
    return rig->stage->trial->chunk_leaves > 0 || check_order(rig, routed, error);
}

bool walks_agree(struct stage *stage, struct error *error)
{
    struct rig rig = {.stage = stage};
    bool ok = make_room(&rig, error);
    if (ok)
        batch_clear(&stage->slot->batch, &knn_op);
    for (const uint32_t *k = stage->trial->ks; ok && *k > 0; k++) {
        for (enum ask_kind kind = 0; ok && kind < ASK_KINDS; kind++)
            ok = add_asks(&rig, kind, *k, error);
    }
    /* The seed chooses which run is routed. */
    bool odd = stage->trial->seed % 2 == 1;
    ok = ok && run_and_check(&rig, odd, false, error) &&
         run_and_check(&rig, !odd, !stage->trial->unflushed, error);
    free(rig.true_ids);
    free(rig.true_keys);
    free(rig.query_at);
    free(rig.expected);
    return ok;
}
