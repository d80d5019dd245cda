#include "daemon/engine/selftest/range_test.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/engine/selftest/trial.h"
#include "daemon/index/neighbour_sort.h"

/* Splitting a larger batch would take far too long. */
#define MOST_SPLIT_QUERIES 10000
/* Against a limit on tiles, a flushed leaf counts as this many. */
#define FLUSHED_LEAF 4

/* ---- Setting up ---- */

static bool draw_some(struct range_test *test, uint32_t k, bool own, struct error *error)
{
    struct fixture *fixture = test->fixture;
    size_t row_size = points_row_size(&fixture->points);
    if (!fixture_draw_queries(fixture, error))
        return false;
    uint32_t first_row = own ? fixture_take_own_rows(fixture) : NO_ID;
    for (uint32_t i = 0; i < fixture->queries.count; i++) {
        struct sample_query *query = test->end++;
        bool is_own = first_row != NO_ID && tree_has_row(fixture->data.tree, first_row + i);
        query->coordinates = memcpy(test->coordinates + (size_t)(query - test->queries) * row_size,
                                    points_row(&fixture->queries, i), row_size);
        query->excluded_id = is_own ? first_row + i : NO_ID;
        query->k = k;
        if (!fixture_find_boundary(fixture, query->coordinates, k, &query->radius, error))
            return false;
        const struct scan_query scan = {query->coordinates, 0, query->radius, query->excluded_id};
        query->within = scan_count(&fixture->points, &scan);
    }
    return true;
}

static bool draw_queries(struct range_test *test, struct error *error)
{
    const struct test_case *given = test->fixture->test;
    size_t count = 1; /* never 0, for calloc() */
    for (const uint32_t *k = given->ks; *k > 0; k++)
        count += 2 * (size_t)given->queries;
    test->end = test->queries = calloc(count, sizeof *test->queries);
    test->coordinates = calloc(count, points_row_size(&test->fixture->points));
    bool ok = (test->queries != NULL && test->coordinates != NULL) || error_no_memory(error);
    for (const uint32_t *k = given->ks; ok && *k > 0; k++)
        ok = draw_some(test, *k, false, error) && draw_some(test, *k, true, error);
    return ok && (test->end > test->queries || FAIL(error, ERROR_INVALID, "the case asks nothing"));
}

static bool make_batch(struct range_test *test, const struct op *op, struct error *error)
{
    struct fixture *fixture = test->fixture;
    uint32_t queries = fixture->test->repeats + 1, results = 2 * MAX_EDGES;
    for (const struct sample_query *query = test->queries; query < test->end; query++) {
        queries += 3;
        results += MAX(2 * query->within + 1, 4 * query->k);
    }
    test->lengths = calloc(queries, sizeof *test->lengths);
    test->tile_limits = calloc(queries, sizeof *test->tile_limits);
    test->keys = calloc(results, scalar_size(fixture->converter.type));
    test->ids = calloc(results, sizeof *test->ids);
    test->totals = calloc(results, sizeof *test->totals);
    if (!test->lengths || !test->tile_limits || !test->keys || !test->ids || !test->totals)
        return error_no_memory(error);
    bool ok =
        fixture_make_batch(fixture, op, (struct batch_size){queries, queries, results, 0}, error);
    test->batch = fixture->batch;
    return ok;
}

/* ---- Adding queries ---- */

struct key_range *range_test_add(struct range_test *test, const struct sample_query *query,
                                 double radius, uint32_t results, uint32_t tiles)
{
    struct batch *batch = test->batch;
    size_t row_size = points_row_size(&test->fixture->points);
    struct key_range *range = &batch->key_ranges[batch->used.queries];
    key_range_set(range, largest_key_within(&test->fixture->converter, radius), query->excluded_id,
                  batch->used.results, results);
    batch->has_self_join |= query->excluded_id != NO_ID;
    test->tile_limits[batch->used.queries] = test->fixture->test->tile_limit + tiles;
    memcpy(batch_add(batch, row_size, 1, results, (struct query_group){0}), query->coordinates,
           row_size);
    return range;
}

void range_test_add_list(struct range_test *test, const struct sample_query *query, double radius,
                         uint32_t results, uint32_t skipped, uint32_t passes)
{
    const struct points *points = &test->fixture->points;
    size_t key_size = scalar_size(points->space.type);
    uint32_t row = test->batch->used.queries, limit = test->fixture->test->tile_limit;
    uint32_t tiles = passes * ((results + skipped) / TILE + limit) - (passes == 1 ? limit : 0);
    struct key_range *range = range_test_add(test, query, radius, results, tiles);

    char *keys = test->keys + range->first_result * key_size;
    uint32_t *ids = test->ids + range->first_result;
    const struct scan_query scan = {query->coordinates, results + skipped, radius,
                                    query->excluded_id};
    uint32_t found = scan_nearest(points, &scan, keys, ids);
    skipped = MIN(skipped, found);
    test->lengths[row] = found - skipped;
    if (skipped == 0)
        return;
    memcpy(&range->first_key, keys + (skipped - 1) * key_size, key_size);
    range->first_id = ids[skipped - 1] + 1;
    memmove(keys, keys + skipped * key_size, (found - skipped) * key_size);
    memmove(ids, ids + skipped, (found - skipped) * sizeof *ids);
}

struct key_range *range_test_add_empty(struct range_test *test, uint32_t results)
{
    struct key_range *range = range_test_add(test, test->queries, INFINITY, results, 0);
    key_range_make_empty(range);
    return range;
}

/* ---- Checking ---- */

static bool check_trace(const struct range_test *test, uint32_t row, struct error *error)
{
    const struct fixture *fixture = test->fixture;
    const struct tree_shape *shape = &fixture->data.tree->shape;
    const struct key_range *range = &test->batch->key_ranges[row];
    struct trace trace = fixture_trace(fixture, row);
    uint32_t fewest = fixture->strategy.splitting == TRISTATE_ALWAYS ? MIN(shape->leaves, TILE) : 1;
    if (range->first_key > range->last_key
            ? trace.passes > 0
            : trace.backend != fixture->test->backend || trace.passes < fewest)
        return FAIL(error, ERROR_WRONG_ANSWER, "backend %u ran %u work items", trace.backend,
                    trace.passes);
    if (fixture->strategy.flushing == TRISTATE_NEVER && trace.leaves > 0)
        return FAIL(error, ERROR_WRONG_ANSWER, "it flushed %u leaves", trace.leaves);
    /* A sink has no boxes, so it cannot take a tile whole. Its source still takes whole leaves. */
    uint32_t reads = trace.leaves > 0 ? FLUSHED_LEAF * trace.leaves : trace.tiles;
    if (fixture->test->tile_limit > 0 && reads > test->tile_limits[row])
        return FAIL(error, ERROR_WRONG_ANSWER, "of %u tiles it read %u, and flushed %u leaves",
                    shape->tiles, trace.tiles, trace.leaves);
    return true;
}

static bool sort_if_long(const struct range_test *test, const struct key_range *range,
                         struct error *error)
{
    if (range->results <= MAX_K)
        return true;
    enum scalar type = test->fixture->converter.type;
    const struct neighbour_row row = {
        type, (char *)test->batch->keys + range->first_result * scalar_size(type),
        test->batch->ids + range->first_result};
    void *scratch = malloc(range->results * NEIGHBOUR_SORT_BYTES);
    if (scratch == NULL)
        return error_no_memory(error);
    neighbour_sort(row, range->results, scratch);
    free(scratch);
    return true;
}

static bool check_query(const struct range_test *test, uint32_t row, struct error *error)
{
    const struct batch *batch = test->batch;
    const struct key_range *range = &batch->key_ranges[row];
    enum scalar type = test->fixture->converter.type;
    size_t first = range->first_result, offset = first * scalar_size(type);
    const struct test_case *given = test->fixture->test;
    if (given->chunk_leaves == 0 && !(given->flat ? fixture_check_scan(test->fixture, row, error)
                                                  : check_trace(test, row, error)))
        return false;
    if (batch->op->output == OUT_COUNTS)
        return batch->counts[row] == test->lengths[row] ||
               FAIL(error, ERROR_WRONG_ANSWER, "the count is %u, but a scan finds %u",
                    batch->counts[row], test->lengths[row]);
    if (batch->op->output == OUT_TOTALS)
        return true;
    uint64_t count = 0;
    if (batch->op == &range_list_op && test->lengths[row] == 0 && range->results > 0)
        memcpy(&count, (char *)batch->keys + offset, scalar_size(type));
    if (count != test->totals[row])
        return FAIL(error, ERROR_WRONG_ANSWER,
                    "it counts %" PRIu64 " points that have no room, but a scan finds %" PRIu64,
                    count, test->totals[row]);
    return sort_if_long(test, range, error) &&
           scan_matches(type, range->results, (char *)batch->keys + offset, batch->ids + first,
                        test->lengths[row], test->keys + offset, test->ids + first, error);
}

static bool search_and_check(void *context, struct error *error)
{
    const struct range_test *test = context;
    const struct batch *batch = test->batch;
    if (!fixture_search(test->fixture, error))
        return false;
    for (uint32_t row = 0; row < batch->used.queries; row++) {
        if (!check_query(test, row, error))
            return FAIL_IN(error, "query %u", row);
    }
    for (uint32_t i = 0; batch->op->output == OUT_TOTALS && i < batch->used.results; i++) {
        if (batch->totals[i] != test->totals[i])
            return FAIL(error, ERROR_WRONG_ANSWER,
                        "total %u is %" PRIu64 " pairs, but a scan finds %" PRIu64, i,
                        batch->totals[i], test->totals[i]);
    }
    return true;
}

/* Only the case's seed decides which run is routed, and which is flushed. */
static bool check_traversal(struct range_test *test, bool split, struct error *error)
{
    struct fixture *fixture = test->fixture;
    const struct test_case *given = fixture->test;
    const struct batch *batch = test->batch;
    bool flushed = split != given->seed / 2 % 2 && batch->op->flushes && !given->unflushed;
    fixture->strategy.splitting = split ? TRISTATE_ALWAYS : TRISTATE_NEVER;
    fixture->strategy.routing = split == given->seed % 2 ? TRISTATE_ALWAYS : TRISTATE_NEVER;
    fixture->strategy.flushing = flushed ? TRISTATE_ALWAYS : TRISTATE_NEVER;
    if (!search_and_check(test, error))
        return FAIL_IN(error, "%s, %s", split ? "split" : "whole",
                       flushed ? "flushed" : "unflushed");
    uint64_t leaves = 0;
    for (uint32_t row = 0; row < batch->used.queries; row++)
        leaves += fixture_trace(fixture, row).leaves;
    return !(flushed && given->must_flush && leaves == 0) ||
           FAIL(error, ERROR_WRONG_ANSWER, "no leaf was flushed");
}

static bool check_each_way(struct range_test *test, struct error *error)
{
    if (test->fixture->test->flat)
        return fixture_scan_each_way(test->fixture, search_and_check, test, error);
    return check_traversal(test, false, error) &&
           (test->batch->used.queries > MOST_SPLIT_QUERIES || check_traversal(test, true, error));
}

bool range_test_run(struct fixture *fixture, const struct op *op,
                    void (*add_queries)(struct range_test *test), struct error *error)
{
    struct range_test test = {.fixture = fixture};
    bool ok = fixture_load_points(fixture, op, error) && draw_queries(&test, error) &&
              make_batch(&test, op, error);
    if (ok)
        add_queries(&test);
    ok = ok && check_each_way(&test, error);
    free(test.totals);
    free(test.ids);
    free(test.keys);
    free(test.tile_limits);
    free(test.lengths);
    free(test.queries);
    free(test.coordinates);
    return ok;
}

bool range_trial(struct device *device, const struct variant *variant, bool is_warm_up,
                 struct error *error)
{
    static const uint32_t one_for_each_sort[] = {10, MAX_KNN_K + 50, 0};
    return trial_on_tree(device, variant, is_warm_up, one_for_each_sort, error);
}
