/* A trial of the tours: a batch of each op, each run with and without spreading. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/engine/selftest/fixture.h"
#include "daemon/index/scan.h"

/* A tile spans few bins of the first kind of histogram, and many of the second. */
#define FEW_EDGES 3
#define MANY_EDGES 150
/* A threshold may read its tiles in this many passes. */
#define PASSES 8

/* One query with one k. */
struct probe {
    const void *coordinates;
    uint32_t own, k;
    double radius;   /* that of its k-th neighbour */
    uint32_t within; /* which ties can make far more than k */
};

struct rig {
    struct fixture *fixture;
    struct batch *batch;
    char *coordinates;
    struct probe *probes;
    uint32_t probe_count;

    /* What the batch should come to. */
    uint32_t *lengths, *tile_limits; /* [query] */
    char *keys;                      /* [result] */
    uint32_t *ids;
    uint64_t *totals;
};

/* ---- Setting up ---- */

static bool add_probes(struct rig *rig, uint32_t k, bool own, struct error *error)
{
    struct fixture *fixture = rig->fixture;
    size_t row_size = points_row_size(&fixture->points);
    if (!fixture_draw_queries(fixture, error))
        return false;
    uint32_t first_excluded = own ? fixture_take_own_rows(fixture) : NO_ID;
    for (uint32_t i = 0; i < fixture->queries.count; i++) {
        struct probe *probe = &rig->probes[rig->probe_count];
        bool is_own = first_excluded != NO_ID && tree_has_row(fixture->tree, first_excluded + i);
        probe->coordinates = memcpy(rig->coordinates + rig->probe_count++ * row_size,
                                    points_row(&fixture->queries, i), row_size);
        probe->own = is_own ? first_excluded + i : NO_ID;
        probe->k = k;
        if (!fixture_find_boundary(fixture, probe->coordinates, k, &probe->radius, error))
            return false;
        probe->within =
            scan_count(&fixture->points,
                       &(struct scan_query){probe->coordinates, 0, probe->radius, probe->own});
    }
    return true;
}

static bool make_probes(struct rig *rig, struct error *error)
{
    const struct test_case *test = rig->fixture->test;
    size_t count = 1; /* never 0, for calloc() */
    for (const uint32_t *k = test->ks; *k > 0; k++)
        count += 2 * (size_t)test->queries;
    rig->probes = calloc(count, sizeof *rig->probes);
    rig->coordinates = calloc(count, points_row_size(&rig->fixture->points));
    bool ok = (rig->probes != NULL && rig->coordinates != NULL) || error_no_memory(error);
    for (const uint32_t *k = test->ks; ok && *k > 0; k++)
        ok = add_probes(rig, *k, false, error) && add_probes(rig, *k, true, error);
    return ok && (rig->probe_count > 0 || FAIL(error, ERROR_INVALID, "the trial asks nothing"));
}

static bool make_room(struct rig *rig, struct error *error)
{
    uint32_t queries = 3 * rig->probe_count + rig->fixture->test->repeats + 1,
             results = 2 * MAX_EDGES;
    for (uint32_t i = 0; i < rig->probe_count; i++)
        results += MAX(rig->probes[i].within + 1, 4 * rig->probes[i].k);
    rig->lengths = calloc(queries, sizeof *rig->lengths);
    rig->tile_limits = calloc(queries, sizeof *rig->tile_limits);
    rig->keys = calloc(results, scalar_size(rig->fixture->converter.type));
    rig->ids = calloc(results, sizeof *rig->ids);
    rig->totals = calloc(results, sizeof *rig->totals);
    if (!rig->lengths || !rig->tile_limits || !rig->keys || !rig->ids || !rig->totals)
        return error_no_memory(error);
    if (!fixture_make_room(rig->fixture, (struct batch_size){queries, queries, results, 0}, error))
        return false;
    rig->batch = &rig->fixture->slot->batch;
    return true;
}

/* ---- Asking ---- */

/* `tiles` is what it may read beyond the trial's limit. */
static struct key_range *add_query(struct rig *rig, const struct probe *probe, double radius,
                                   uint32_t results, uint32_t tiles)
{
    struct batch *batch = rig->batch;
    size_t row_size = points_row_size(&rig->fixture->points);
    struct key_range *key_range = &batch->key_ranges[batch->used.queries];
    *key_range = key_range_within(largest_key_within(&rig->fixture->converter, radius), probe->own,
                                  batch->used.results, results);
    rig->tile_limits[batch->used.queries] = rig->fixture->test->tile_limit + tiles;
    memcpy(batch_add(batch, row_size, 1, results, (struct query_group){0}), probe->coordinates,
           row_size);
    return key_range;
}

/* Leaves out the nearest `skipped`, as a later page of a list does. */
static void ask_row(struct rig *rig, const struct probe *probe, double radius, uint32_t results,
                    uint32_t skipped)
{
    const struct points *points = &rig->fixture->points;
    size_t key_size = scalar_size(points->space.type);
    uint32_t query = rig->batch->used.queries, tiles = (results + skipped) / TILE;
    if (rig->batch->op == &knn_select_op)
        tiles = PASSES * (tiles + rig->fixture->test->tile_limit);
    struct key_range *key_range = add_query(rig, probe, radius, results, tiles);

    char *keys = rig->keys + key_range->first_result * key_size;
    uint32_t *ids = rig->ids + key_range->first_result;
    const struct scan_query scan = {probe->coordinates, results + skipped, radius, probe->own};
    uint32_t found = scan_nearest(points, &scan, keys, ids);
    skipped = MIN(skipped, found);
    rig->lengths[query] = found - skipped;
    if (skipped == 0)
        return;
    memcpy(&key_range->first_key, keys + (skipped - 1) * key_size, key_size);
    key_range->first_id = ids[skipped - 1] + 1;
    memmove(keys, keys + skipped * key_size, (found - skipped) * key_size);
    memmove(ids, ids + skipped, (found - skipped) * sizeof *ids);
}

static void ask_pairs(struct rig *rig, const struct probe *probes, uint32_t count, uint32_t repeats,
                      const double *edges, uint32_t edge_count)
{
    struct batch *batch = rig->batch;
    uint32_t first = batch->used.results;
    uint64_t *totals = memset(rig->totals + first, 0, edge_count * sizeof *totals);
    for (uint32_t i = 0; i < count; i++) {
        const struct scan_query scan = {probes[i].coordinates, 0, INFINITY, probes[i].own};
        scan_pairs(&rig->fixture->points, &scan, edges, edge_count, totals);
        for (uint32_t again = 0; again < repeats; again++) {
            batch->used.results = first; /* they share theirs */
            add_query(rig, &probes[i], edges[edge_count - 1], edge_count,
                      edge_count * rig->fixture->test->tile_limit);
        }
    }
    for (uint32_t i = 0; i < edge_count; i++) {
        batch->edges[first + i] = smallest_key_from(&rig->fixture->converter, edges[i]);
        totals[i] *= repeats;
    }
}

/* Each k's probes share two histograms. The first probe has a point right on an edge of each. */
static void ask_histograms(struct rig *rig)
{
    const struct test_case *test = rig->fixture->test;
    uint32_t count = 2 * test->queries;
    for (const struct probe *probes = rig->probes; probes < rig->probes + rig->probe_count;
         probes += count) {
        const double few[FEW_EDGES] = {probes->radius / 2, probes->radius, INFINITY};
        double many[MANY_EDGES];
        for (int i = 0; i < MANY_EDGES; i++)
            many[i] = probes->radius * (i / 128.0);
        ask_pairs(rig, probes, count, 1, few, FEW_EDGES);
        ask_pairs(rig, probes, count, 1, many, MANY_EDGES);
    }
}

/* As for a skipped row. Among pairs, it joins the first histogram. */
static void ask_nothing(struct rig *rig)
{
    static const uint32_t results[OP_COUNT] = {
        [OP_KNN_SELECT] = MAX_KNN_K + 1, [OP_RANGE_COUNT] = 1};
    rig->lengths[rig->batch->used.queries] = 0;
    struct key_range *key_range =
        add_query(rig, rig->probes, INFINITY, results[rig->batch->op->id], 0);
    if (rig->batch->op == &pair_count_op)
        *key_range = rig->batch->key_ranges[0];
    key_range_make_empty(key_range);
}

static void ask(struct rig *rig, const struct op *op)
{
    batch_clear(rig->batch, op);
    if (op == &pair_count_op)
        ask_histograms(rig);
    for (const struct probe *probe = rig->probes; probe < rig->probes + rig->probe_count; probe++) {
        if (op == &range_count_op) {
            rig->lengths[rig->batch->used.queries] = probe->within;
            add_query(rig, probe, probe->radius, 1, 0);
        } else if (op == &range_list_op) {
            ask_row(rig, probe, probe->radius, probe->within, 0);
        } else if (op == &knn_select_op && probe->k > MAX_KNN_K) {
            ask_row(rig, probe, INFINITY, probe->k, 0);
            ask_row(rig, probe, probe->radius, probe->k + 9, 0);
            ask_row(rig, probe, probe->radius, probe->k, probe->k / 2);
        }
    }
    ask_nothing(rig);
}

/* ---- Checking ---- */

static bool check_trace(const struct rig *rig, uint32_t query, struct error *error)
{
    const struct fixture *fixture = rig->fixture;
    const struct key_range *key_range = &rig->batch->key_ranges[query];
    struct trace trace = fixture_trace(fixture, query);
    bool spread = fixture->strategy.splitting == TRISTATE_ALWAYS;
    uint32_t fewest_tours = spread ? MIN(fixture->tree->shape.leaves, TILE) : 1;
    if (key_range->first_key > key_range->last_key
            ? trace.passes > 0
            : trace.backend != fixture->test->backend || trace.passes < fewest_tours)
        return FAIL(error, ERROR_WRONG_ANSWER, "walk %u made %u tours", trace.backend,
                    trace.passes);
    if (fixture->test->tile_limit > 0 && trace.tiles > rig->tile_limits[query])
        return FAIL(error, ERROR_WRONG_ANSWER, "of %u tiles it read %u, and not at most %u",
                    fixture->tree->shape.tiles, trace.tiles, rig->tile_limits[query]);
    return true;
}

static bool check_query(const struct rig *rig, uint32_t query, struct error *error)
{
    const struct fixture *fixture = rig->fixture;
    const struct batch *batch = rig->batch;
    const struct key_range *key_range = &batch->key_ranges[query];
    if (fixture->test->chunk_leaves == 0 && !check_trace(rig, query, error))
        return false;
    if (batch->op == &range_count_op)
        return batch->counts[query] == rig->lengths[query] ||
               FAIL(error, ERROR_WRONG_ANSWER, "the count is %u, but a scan finds %u",
                    batch->counts[query], rig->lengths[query]);
    size_t first = key_range->first_result, offset = first * scalar_size(fixture->converter.type);
    return batch->op == &pair_count_op ||
           scan_matches(fixture->converter.type, key_range->results, (char *)batch->keys + offset,
                        batch->ids + first, rig->lengths[query], rig->keys + offset,
                        rig->ids + first, error);
}

static bool run_and_check(struct rig *rig, bool spread, struct error *error)
{
    static const char *const names[OP_COUNT] = {"", "select", "count", "list", "pairs"};
    struct fixture *fixture = rig->fixture;
    const struct batch *batch = rig->batch;
    fixture->strategy.splitting = spread ? TRISTATE_ALWAYS : TRISTATE_NEVER;
    fixture->strategy.routing =
        spread == fixture->test->seed % 2 ? TRISTATE_ALWAYS : TRISTATE_NEVER;
    if (!fixture_search(fixture, error))
        return false;
    for (uint32_t query = 0; query < batch->used.queries; query++) {
        if (!check_query(rig, query, error)) {
            error_wrap(error, "%s%s query %u", spread ? "spread " : "", names[batch->op->id],
                       query);
            return false;
        }
    }
    for (uint32_t i = 0; batch->op == &pair_count_op && i < batch->used.results; i++) {
        if (batch->totals[i] != rig->totals[i])
            return FAIL(error, ERROR_WRONG_ANSWER,
                        "total %u is %" PRIu64 " pairs, but a scan finds %" PRIu64, i,
                        batch->totals[i], rig->totals[i]);
    }
    return true;
}

static bool try_errand(struct rig *rig, const struct op *op, struct error *error)
{
    ask(rig, op);
    return fixture_equip(rig->fixture, op, error) && run_and_check(rig, false, error) &&
           run_and_check(rig, true, error);
}

static bool try_repeats(struct rig *rig, struct error *error)
{
    batch_clear(rig->batch, &pair_count_op);
    ask_pairs(rig, rig->probes, 1, rig->fixture->test->repeats, (const double[]){0, INFINITY}, 2);
    return run_and_check(rig, false, error);
}

bool tours_agree(struct fixture *fixture, struct error *error)
{
    struct rig rig = {.fixture = fixture};
    bool ok = make_probes(&rig, error) && make_room(&rig, error);
    for (enum op_id id = OP_KNN + 1; ok && op_has(ops[id], IN_POINTS); id++) {
        if (fixture->test->only_tour == OP_KNN || fixture->test->only_tour == id)
            ok = try_errand(&rig, ops[id], error);
    }
    ok = ok && (fixture->test->repeats == 0 || try_repeats(&rig, error));
    free(rig.totals);
    free(rig.ids);
    free(rig.keys);
    free(rig.tile_limits);
    free(rig.lengths);
    free(rig.probes);
    free(rig.coordinates);
    return ok;
}
