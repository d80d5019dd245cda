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
    struct fixture *fixture;
    struct expectation *expected; /* [query] */
    char *true_keys;              /* [result] */
    uint32_t *true_ids;
    uint32_t *query_at; /* [turn] */
};

static bool make_room(struct rig *rig, struct error *error)
{
    const struct test_case *test = rig->fixture->test;
    struct batch_size size = {0};
    for (const uint32_t *k = test->ks; *k > 0; k++) {
        size.groups += ASK_KINDS + test->queries;
        size.queries += ASK_KINDS * test->queries;
        size.results += ASK_KINDS * test->queries * *k;
    }
    if (size.results == 0)
        return FAIL(error, ERROR_INVALID, "the trial asks nothing");

    rig->expected = calloc(size.queries, sizeof *rig->expected);
    rig->query_at = calloc(size.queries, sizeof *rig->query_at);
    rig->true_keys = calloc(size.results, scalar_size(test->type));
    rig->true_ids = calloc(size.results, sizeof *rig->true_ids);
    if (!rig->expected || !rig->query_at || !rig->true_keys || !rig->true_ids)
        return error_no_memory(error);
    return fixture_make_room(rig->fixture, size, error);
}

/* Adds an ask to the batch, and scans for its answers. */
static void add_ask(struct rig *rig, const char *coordinates, uint32_t count, uint32_t k,
                    double radius, uint32_t first_excluded)
{
    enum scalar type = rig->fixture->test->type;
    struct batch *batch = &rig->fixture->slot->batch;
    size_t row_size = points_row_size(&rig->fixture->points);
    struct batch_size before = batch->used;
    struct query_group ask = {.max_key = largest_key_within(&rig->fixture->converter, radius),
                              .k = k,
                              .first_excluded = first_excluded};
    memcpy(batch_add(batch, count * row_size, count, count * k, ask), coordinates,
           count * row_size);

    for (uint32_t i = 0; i < count; i++) {
        struct scan_query query = {coordinates + i * row_size, k, radius,
                                   first_excluded == NO_ID ? NO_ID : first_excluded + i};
        uint32_t first = before.results + i * k;
        uint32_t found =
            scan_nearest(&rig->fixture->points, &query, rig->true_keys + first * scalar_size(type),
                         rig->true_ids + first);
        rig->expected[before.queries + i] = (struct expectation){k, first, found};
    }
}

static bool add_asks(struct rig *rig, enum ask_kind kind, uint32_t k, struct error *error)
{
    struct fixture *fixture = rig->fixture;
    const struct points *queries = &fixture->queries;
    if (!fixture_draw_queries(fixture, error))
        return false;
    if (kind != ASK_WITHIN) {
        uint32_t first_excluded = kind == ASK_SELF ? fixture_take_own_rows(fixture) : NO_ID;
        add_ask(rig, queries->values, queries->count, k, INFINITY, first_excluded);
        return true;
    }
    for (size_t i = 0; i < queries->count; i++) {
        double radius;
        if (!fixture_find_boundary(fixture, points_row(queries, i), (k + 1) / 2, &radius, error))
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
    const struct test_case *test = rig->fixture->test;
    const struct batch *batch = &rig->fixture->slot->batch;
    struct expectation expected = rig->expected[query];
    size_t offset = expected.first_result * scalar_size(test->type);
    if (!scan_matches(test->type, expected.k, (char *)batch->keys + offset,
                      batch->ids + expected.first_result, expected.count, rig->true_keys + offset,
                      rig->true_ids + expected.first_result, error))
        return false;
    if (test->chunk_leaves > 0)
        return true;

    struct trace trace = fixture_trace(rig->fixture, query);
    const struct tuning *tuning = backend_tuning(test->backend);
    if (trace.backend != test->backend ||
        trace.k_class != tuning->k_classes[k_class_for(tuning, expected.k)].k)
        return FAIL(error, ERROR_WRONG_ANSWER, "walk %u of depth %u ran", trace.backend,
                    trace.k_class);
    bool flushed = rig->fixture->strategy.flushing == TRISTATE_ALWAYS;
    if (exceeds(trace.tiles, test->tile_limit) || (!flushed && trace.leaves > 0) ||
        exceeds(trace.leaves, test->leaf_limit) || exceeds(trace.group8s, test->group8_limit))
        return FAIL(error, ERROR_WRONG_ANSWER,
                    "of %u tiles it walked %u, then flushed %u leaves to %u octets",
                    rig->fixture->tree->shape.tiles, trace.tiles, trace.leaves, trace.group8s);
    return true;
}

static uint32_t bin_of(const struct rig *rig, size_t query)
{
    const struct tree_shape *shape = &rig->fixture->tree->shape;
    const void *planes = rig->fixture->tree->parts[TREE_SPLITS];
    size_t plane = 1;
    for (uint32_t level =
             MIN(shape->split_levels, backend_tuning(rig->fixture->test->backend)->route_levels);
         level > 0; level--) {
        size_t axis = (size_t)scalar_get(shape->type, planes, 2 * plane + 1);
        double value = scalar_get(shape->type, rig->fixture->slot->batch.queries,
                                  query * shape->dimensions + axis);
        plane = 2 * plane + (value >= scalar_get(shape->type, planes, 2 * plane));
    }
    return (uint32_t)plane;
}

/* Every query must have had a turn of its own: bin by bin if routed, else as they came. The host
 * would round a rotated query into another bin now and then. */
static bool check_order(struct rig *rig, bool routed, struct error *error)
{
    const struct batch *batch = &rig->fixture->slot->batch;
    uint32_t count = batch->used.queries;
    memset(rig->query_at, 0xff, count * sizeof *rig->query_at);
    for (uint32_t query = 0; query < count; query++) {
        uint32_t turn = fixture_trace(rig->fixture, query).position;
        if (turn >= count || rig->query_at[turn] != NO_ID || (!routed && turn != query))
            return FAIL(error, ERROR_WRONG_ANSWER, "query %u had turn %u", query, turn);
        rig->query_at[turn] = query;
    }
    for (uint32_t turn = 1; routed && !rig->fixture->test->rotated && turn < count; turn++) {
        if (bin_of(rig, rig->query_at[turn]) < bin_of(rig, rig->query_at[turn - 1]))
            return FAIL(error, ERROR_WRONG_ANSWER, "turn %u is in the wrong bin", turn);
    }
    return true;
}

static bool run_and_check(struct rig *rig, bool routed, bool flushed, struct error *error)
{
    rig->fixture->strategy.routing = routed ? TRISTATE_ALWAYS : TRISTATE_NEVER;
    rig->fixture->strategy.flushing = flushed ? TRISTATE_ALWAYS : TRISTATE_NEVER;
    if (!fixture_search(rig->fixture, error))
        return false;
    uint64_t group8s = 0;
    for (uint32_t query = 0; query < rig->fixture->slot->batch.used.queries; query++) {
        if (!check_query(rig, query, error)) {
            error_wrap(error, "%s query %u, k = %u", flushed ? "flushed" : "walked", query,
                       rig->expected[query].k);
            return false;
        }
        group8s += fixture_trace(rig->fixture, query).group8s;
    }
    if (flushed && rig->fixture->test->must_flush && group8s == 0)
        return FAIL(error, ERROR_WRONG_ANSWER, "the flush found nothing");
    return rig->fixture->test->chunk_leaves > 0 || check_order(rig, routed, error);
}

bool walks_agree(struct fixture *fixture, struct error *error)
{
    struct rig rig = {.fixture = fixture};
    bool ok = make_room(&rig, error);
    if (ok)
        batch_clear(&fixture->slot->batch, &knn_op);
    for (const uint32_t *k = fixture->test->ks; ok && *k > 0; k++) {
        for (enum ask_kind kind = 0; ok && kind < ASK_KINDS; kind++)
            ok = add_asks(&rig, kind, *k, error);
    }
    /* The seed chooses which run is routed. */
    bool odd = fixture->test->seed % 2 == 1;
    ok = ok && run_and_check(&rig, odd, false, error) &&
         run_and_check(&rig, !odd, !fixture->test->unflushed, error);
    free(rig.true_ids);
    free(rig.true_keys);
    free(rig.query_at);
    free(rig.expected);
    return ok;
}
